"""Moving from one store to another."""

import itertools
import shutil
import signal
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from click.testing import CliRunner

import actors
from actors import After, Every, Limit, Once, OnDemand, StoreError, TaskSpec, copy_store
from actors._db.tables import CONTENT
from actors._service.cli import main
from actors._upgrade import copying
from tests.conftest import new_store
from tests.programs import ROOT, environment
from tests.scheduler.addressed import Cart, Item
from tests.stores.databases import execute, refusing
from tests.stores.helpers import contents

SQL_KINDS = ["sqlite", "postgres", "mysql", "mariadb"]
KINDS = ["sqlite", "postgres"]
PAIRS = [
    *itertools.product(KINDS, KINDS),
    ("sqlite", "mysql"),
    ("mysql", "mariadb"),
    ("mariadb", "postgres"),
]
LONG_AGO = datetime(2020, 1, 1, tzinfo=UTC)


def double(n=1):
    return 2 * n


def fail():
    raise ValueError("no luck")


def inbox(ctx):
    ctx.state["seen"] = True
    return list(ctx.inbox)


def results(ctx):
    return dict(ctx.results)


@pytest.fixture(autouse=True)
def small_pages(monkeypatch):
    monkeypatch.setattr(copying, "PAGE", 3)


@pytest.fixture
def make(request, tmp_path):
    def make(kind, name):
        return f"sqlite:///{tmp_path / name}" if kind == "sqlite" else new_store(kind, request)

    return make


def flow(ctx):
    return [ctx.step(double, 5), ctx.call(double, 6), ctx.receive("go")]


def work_in(store):
    with actors.background(store=store, poll=0.02, concurrency=1) as node:
        node.add(flow, Once(), id="flow", keep_result=True)
        node.post("flow", "other", topic="stop", key="known")
        for n in range(4):
            node.add(double, Once(), id=f"done-{n} \N{ROCKET}", data={"n": n}, keep_result=True)
            node.wait(f"done-{n} \N{ROCKET}")
        node.add(fail, Once(), id="retrying", retry=actors.Retry(3, delay="1h"))
        node.add(inbox, OnDemand(), id="mailbox", keep_result=True)
        node.wait("mailbox", node.run_now("mailbox"))
        node.post("mailbox", "first")
        node.post("mailbox", "second")
        node.pause_group("held")
        node.add(double, Once(), id="held", group="held", keep_result=True)
        node.add(double, Every("1h"), id="paused")
        node.pause("paused")
        node.add(results, After("done-3 \N{ROCKET}", "held"), id="join", keep_result=True)
        daily = Limit("daily", rate="1/24h")
        node.wait(node.add(double, Once(), id="within", limit=daily))
        node.add(double, Once(), id="over", limit=daily)
        node.wait(node.add(double, Once()))
    with actors.connect(store) as client:
        client.add(double, Every("1m", start=LONG_AGO), id="backlog", group="nobody's")
        client.backfill("backlog", LONG_AGO, LONG_AGO + timedelta(minutes=120))
    return store


def view(store):
    with actors.connect(store) as client:
        return list(client.tasks(limit=None)), list(client.history(limit=None))


def add_some(url, count=10):
    with actors.connect(url) as client:
        client.add_many(TaskSpec(double, Once(after="1h"), id=f"t{n}") for n in range(count))
    return url


def assert_goes_on(target):
    with actors.background(store=target, poll=0.02, except_groups=["nobody's"]) as node:
        assert node.result("done-2 \N{ROCKET}", timeout=10) == 4
        assert node.result("mailbox", node.run_now("mailbox"), timeout=10) == ["first", "second"]
        assert not node.post("flow", "other", topic="stop", key="known")
        node.post("flow", "now", topic="go")
        assert node.result("flow", timeout=10) == [10, 12, "now"]
        assert node.get("held").status == "paused"
        node.resume_group("held")
        assert node.result("held", timeout=10) == 2
        assert node.result("join", timeout=10) == {"done-3 \N{ROCKET}": 6, "held": 2}
        assert not node.history("over")
        assert node.history(limit=1)[0].task_id in ("join", "held")


@pytest.mark.parametrize(("kind", "to"), PAIRS)
def test_work_goes_on_in_the_copy(make, kind, to):
    source, target = work_in(make(kind, "from")), make(to, "to")
    before = view(source)
    stats = copy_store(source, target)
    assert view(target) == view(source) == before
    assert (sum(stats.tasks.values()), sum(stats.runs.values())) == tuple(map(len, before))
    assert_goes_on(target)


@pytest.mark.parametrize(("kind", "to"), [("sqlite", "postgres"), ("postgres", "sqlite")])
def test_an_actor_keeps_its_attributes_and_the_order_of_its_calls(make, kind, to):
    source, target = make(kind, "from"), make(to, "to")
    cart, items = Cart.at(7), [Item(name) for name in "quickbrown"]
    with actors.background(store=source) as node:
        node.submit(cart.add, items[0]).result(10)
    with actors.connect(source) as client:
        for priority, item in enumerate(items[1:-1]):
            client.using(id=item.name, priority=priority).submit(cart.add, item)
    copy_store(source, target)
    with actors.background(store=target) as node:
        node.submit(cart.add, items[-1])
        assert node.submit(cart.contents).result(10) == items


@pytest.mark.parametrize("kind", SQL_KINDS)
def test_rows_come_back_as_they_were_even_if_they_cannot_be_read(make, kind):
    url = make(kind, "between")
    source, back = work_in(make("sqlite", "from")), make("sqlite", "back")
    execute(source, "UPDATE actors_tasks SET definition = '{', schedule = '?' WHERE id = 'paused'")
    execute(source, "UPDATE actors_attempts SET attempt = 0, outcome = 'missed' WHERE id = 2")
    copy_store(source, url)
    copy_store(url, back)
    for table in CONTENT:
        everything = f"SELECT * FROM {table.name} ORDER BY {', '.join(table.key)}"
        assert execute(back, everything) == execute(source, everything)


def test_a_live_node_on_either_side_is_refused(make, url):
    source = add_some(make("sqlite", "from"))
    for store, role in [(source, "source"), (url, "target")]:
        with (
            actors.background(store=store, node="busy"),
            pytest.raises(StoreError, match=f"the {role} has a live node: busy"),
        ):
            copy_store(source, url)
    assert view(url) == ([], [])


@pytest.mark.parametrize("kind", SQL_KINDS)
def test_a_target_that_is_not_empty_is_refused(make, kind):
    source, target = add_some(make("sqlite", "from")), add_some(make(kind, "to"), 1)
    for occupied in (target, source):
        with pytest.raises(StoreError, match="must be empty"):
            copy_store(source, occupied)
    assert len(view(target)[0]) == 1


def test_a_source_that_is_missing_or_old_is_refused_and_nothing_changes(make, tmp_path):
    old, new = make("sqlite", "old"), add_some(make("sqlite", "new"))
    shutil.copyfile(Path(__file__).with_name("formats") / "1.db", tmp_path / "old")
    before = contents(tmp_path)
    for source, target, message in [
        (make("sqlite", "typo"), make("sqlite", "to"), "no such file"),
        (old, make("sqlite", "to"), "format 1, written by an older.*actors upgrade"),
        (new, old, "must be empty"),
    ]:
        with pytest.raises(StoreError, match=message):
            copy_store(source, target)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("kind", KINDS)
def test_a_change_to_the_source_meanwhile_is_noticed(make, kind):
    source, target = add_some(make("sqlite", "from")), make(kind, "to")
    with actors.connect(source) as client, pytest.raises(StoreError, match="nothing was copied"):
        copy_store(source, target, progress=lambda *_: client.pause("t0"))
    assert view(target) == ([], [])


def test_a_refused_row_leaves_the_target_empty(make, url):
    source = add_some(make("sqlite", "from"))
    view(url)
    with (
        refusing(url, "INSERT ON actors_tasks", "NEW.id = 't9'"),
        pytest.raises(StoreError, match="not wanted here"),
    ):
        copy_store(source, url)
    assert view(url) == ([], [])


@pytest.mark.parametrize("kind", SQL_KINDS)
def test_a_killed_copy_leaves_the_target_empty_and_can_be_repeated(make, kind):
    source, target = add_some(make("sqlite", "from")), make(kind, "to")
    program = (
        "import actors, os, sys; actors.copy_store(*sys.argv[1:], "
        "progress=lambda done, total: done == total and os.kill(os.getpid(), 9))"
    )
    command = [sys.executable, "-c", program, source, target]
    killed = subprocess.run(command, cwd=ROOT, env=environment(), check=False)
    assert killed.returncode == -signal.SIGKILL
    assert view(target) == ([], [])
    copy_store(source, target)
    assert view(target) == view(source)


def test_long_rows_come_in_short_pages(make, monkeypatch):
    monkeypatch.setattr(copying, "PAGE_SIZE", 1)
    steps, source = [], add_some(make("sqlite", "from"), 3)
    copy_store(source, make("sqlite", "to"), progress=lambda *step: steps.append(step))
    # Each task has a job, and each row is read twice.
    assert steps == [(done, 12) for done in range(1, 13)]


def test_the_command_shows_progress_and_counts(make):
    arguments = ["copy", add_some(make("sqlite", "from")), make("sqlite", "to")]
    first, second = (CliRunner().invoke(main, arguments) for _ in range(2))
    assert (first.exit_code, first.stdout) == (0, "Copied 10 tasks and no runs.\n")
    assert first.stderr.endswith("Checking: 100%\n")
    assert second.exit_code == 1
    assert "must be empty" in second.stderr
