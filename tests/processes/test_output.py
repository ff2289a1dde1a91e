"""Output while it is being written, and what it must not show."""

import os

import anyio
import pytest

from actors import Command, Once, UnknownTask, connect, connect_async, open_scheduler
from actors._run.secrets import Masker
from actors.web import Dashboard
from tests.processes.jobs import chat, print_variables

pytestmark = pytest.mark.real_time


async def shows(source, task_id, text):
    while await source.output(task_id) != text:
        await anyio.sleep(0.01)


async def test_a_client_sees_the_output_of_a_run_under_way_and_of_the_last(tmp_path):
    os.mkfifo(gate := tmp_path / "gate")
    url = f"sqlite:///{tmp_path}/actors.db"
    async with open_scheduler(store=url, poll=0.05) as scheduler, connect_async(url) as client:
        await scheduler.add(Command(f"echo one; cat {gate}"), Once(), id="job")
        await shows(client, "job", "one\n")
        await anyio.Path(gate).write_text("two\n")
        await scheduler.wait("job")
        assert await scheduler.output("job") == "one\ntwo\n"
        with pytest.raises(UnknownTask):
            await scheduler.output("other")
    with connect(url) as client:
        client.add(Command("true"), Once(), id="idle")
        assert (client.output("job"), client.output("idle")) == ("one\ntwo\n", None)


@pytest.mark.trio_only
async def test_a_task_process_reports_its_output_beside_its_progress():
    async with open_scheduler(poll=0.05, grace=0) as scheduler:
        await scheduler.add(chat, Once(), id="job", process=True)
        await shows(scheduler, "job", "started\n")
        while (progress := (await scheduler.get("job")).progress) is None:
            await anyio.sleep(0.01)
        assert (progress.done, await scheduler.output("job")) == (1, "started\n")


async def test_secrets_are_withheld_or_masked_also_at_the_cut(monkeypatch):
    monkeypatch.setenv("ACTORS_TOKEN", "admin-" + "s3cret" * 5)
    monkeypatch.setenv("ACTORS_READ_TOKEN", "reader")
    monkeypatch.setenv("ACTORS_ALERTS", "json://localhost/a,b, json://localhost/c")
    monkeypatch.setenv("ACTORS_STORE", "postgresql://shop:hunter2@db/shop")
    script = (
        'echo "[$ACTORS_TOKEN$ACTORS_READ_TOKEN$ACTORS_ALERTS$ACTORS_STORE]"; '
        f'for n in $(seq 6000); do printf "{os.environ["ACTORS_TOKEN"]} "; done; '
        "echo reader json://localhost/a,b json://localhost/c"
    )
    async with open_scheduler() as scheduler:
        run = await scheduler.wait(await scheduler.add(Command(script), Once()))
    first, start, cut, end = run.output.splitlines()
    assert first == "[]"
    assert cut == f"[...] {3 + 6003 * 4 - 20 * 1024} characters are left out"
    assert set(start + end) == set("* ")


@pytest.mark.trio_only
async def test_a_task_process_does_not_inherit_our_secrets(monkeypatch):
    monkeypatch.setenv("ACTORS_TOKEN", "admin-token")
    monkeypatch.setenv("ACTORS_STORE", "sqlite:///no-password.db")
    async with open_scheduler() as scheduler:
        run = await scheduler.wait(await scheduler.add(print_variables, Once(), process=True))
    assert "ACTORS_TOKEN" not in run.output
    assert "ACTORS_STORE" in run.output


@pytest.mark.trio_only
async def test_users_secrets_are_masked_and_trivial_values_are_not(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "environ", {"PATH": os.environ["PATH"]})
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "hidden-cloud")
    monkeypatch.setenv("DATABASE_URL", "postgresql://shop:hidden@url@db:5432/shop")
    (tmp_path / ".env").write_text("PLAIN=hidden-filed\nDEBUG=1\nPORT=5432\nCOLOUR=false\n")
    env = {"PGPASSWORD": "hidden-given", "USE_TOKEN": "true", "MONKEY": "banana"}
    script = (
        "set -x; MYSQL_PWD='hidden inline' env; : mysql -phidden-flag --api-key hidden-option; "
        "echo 1 true false 5432 $PWD 'http://host:80/a@b' 'mysql://db/?password=hidden&x=y'"
    )
    async with open_scheduler() as scheduler:
        command = Command(script, tmp_path, env, env_file=".env")
        task = await scheduler.add(command, Once(), data={"api_token": "hidden-data"})
        output = (await scheduler.wait(task)).output
    assert [line for line in output.splitlines() if "hidden" in line] == []
    assert "=postgresql://shop:***@db:5432/shop\n" in output
    assert "MONKEY=banana" in output
    shown = f"1 true false 5432 {tmp_path} http://host:80/a@b mysql://db/?password=***&x=y\n"
    assert output.endswith(shown)


@pytest.mark.trio_only
async def test_secrets_that_are_given_in_python_or_in_an_env_file_are_masked(tmp_path):
    (tmp_path / ".env").write_text("ACTORS_TOKEN=filed\nACTORS_READ_TOKEN=withheld\n")
    script = "echo $ACTORS_TOKEN $ACTORS_READ_TOKEN given json://localhost/hook"
    options = {"plugins": [Dashboard(port=0, token="given")], "alerts": ["json://localhost/hook"]}
    async with open_scheduler(**options) as scheduler:
        task = await scheduler.add(Command(script, tmp_path, env_file=".env"), Once())
        assert (await scheduler.wait(task)).output == "*** ***\n"


def test_masking_does_not_depend_on_how_the_output_is_cut_into_pieces():
    text = "a abab ababc x://u:pw@h aababab. ab"
    for size in range(1, len(text)):
        masker = Masker()
        masker.add(["abab", "ababc"])
        pieces = [masker.feed(text[n : n + size]) for n in range(0, len(text), size)]
        assert "".join(pieces) == "a *** *** x://u:***@h a***ab. "
        assert masker.feed("", last=True) == "ab"
