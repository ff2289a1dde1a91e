"""Clients and `run_due` go by a test's frozen time, on every database."""

import subprocess
import sys
from datetime import date, datetime, timedelta

import freezegun
import pytest
import time_machine

import actors
from actors import Once
from actors._api.running_due import run_due

FIRST_USED_WHILE_FROZEN = """
import datetime, sys, freezegun

def add():
    import actors
    with actors.connect(sys.argv[1]) as client:
        now = datetime.datetime.now(datetime.UTC)
        task_id = client.add("builtins:dict", actors.Once(now), data={"at": now, "on": now.date()})
        assert client.get(task_id).data == {"at": now, "on": now.date()}

with freezegun.freeze_time("2001-01-01"):
    add()
add()
"""


def days_between(start: date, end: datetime):
    return (end.date() - start).days


@pytest.mark.parametrize("freeze", [freezegun.freeze_time, time_machine.travel])
@pytest.mark.parametrize("kind", ["sqlite", "postgres", "mariadb"])
def test_a_job_runs_when_frozen_time_reaches_it(request, path, kind, freeze):
    url = f"sqlite:///{path}" if kind == "sqlite" else request.getfixturevalue(kind).new_store()
    with actors.connect(url) as client:
        for year in (2001, 2101):
            with freeze(f"{year}-01-01T00:00+00:00") as frozen:
                now = datetime.now().astimezone()
                data = {"start": date.today(), "end": now + timedelta(days=2)}
                client.add(days_between, Once(now + timedelta(hours=1)), data=data)
                client.add(days_between, Once(after="1h"), data=data, id=f"delayed in {year}")
                assert run_due(client) == []
                frozen.move_to(f"{year}-01-01T02:00+00:00")
                assert [run.error for run in run_due(client)] == [None, None]
        later = client.get(client.add("os:getpid", Once(after="1h"))).next_run
        assert timedelta(minutes=59) < later - datetime.now().astimezone() < timedelta(minutes=61)


def test_a_first_use_under_freezegun_leaves_no_trace(path):
    subprocess.run([sys.executable, "-c", FIRST_USED_WHILE_FROZEN, f"sqlite:///{path}"], check=True)
