"""From format 1 to today's, with stores that the released code wrote and with its live node."""

import json
import shutil
from pathlib import Path

import pytest

import actors
from actors import Once
from actors.stores._sql import migration
from tests.programs import running
from tests.scheduler.helpers import at, outcomes, status
from tests.stores.formats import sample
from tests.stores.helpers import sql
from tests.stores.upgrade import jobs, node, released

FOLDER = Path(jobs.__file__).parent
TABLES = ("actors_meta", "actors_tasks", "actors_runs", "actors_paused_groups", "actors_nodes")


def kind_of(url):
    return "sqlite" if url.startswith("sqlite") else "postgres"


def execute(url, statement):
    if kind_of(url) == "sqlite":
        return sql(url.removeprefix("sqlite:///"), statement)
    import psycopg

    with psycopg.connect(url) as connection:
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else None


def tables(url):
    return {table: execute(url, f"SELECT * FROM {table} ORDER BY 1") for table in TABLES}


@pytest.fixture
def unopened(lab, url, path):
    """The lab on a copy of the committed store."""
    if kind_of(url) == "sqlite":
        shutil.copyfile(FOLDER / "sqlite.db", path)
    else:
        execute(url, (FOLDER / "postgres.sql").read_text(encoding="utf-8"))
    assert execute(url, "SELECT format FROM actors_meta") == [(1,)]
    return lab


@pytest.fixture
def old(unopened, monkeypatch):
    """The same, at the moment when that was written."""
    monkeypatch.setattr(migration, "ROWS_AT_ONCE", 7)
    unopened.clock.jump(jobs.WRITTEN_AT)
    return unopened


def starts(lab, prefix):
    pairs = zip(lab.ids("started"), lab.starts(), strict=True)
    return sorted((name.removeprefix(prefix), t) for name, t in pairs if name.startswith(prefix))


def test_a_client_reads_all_that_the_released_code_read(old, url):
    expected = {"tasks": [], "history": []}
    for line in (FOLDER / f"{kind_of(url)}.jsonl").read_text().splitlines():
        part, fields = json.loads(line)
        expected[part].append(fields)
    with actors.connect(url) as client:
        seen = jobs.describe(client)
        assert {group.name for group in client.groups() if group.paused} == {"held", "stopped"}
        assert [each.name for each in client.nodes()] == ["writer"]
    for part, items in expected.items():
        for before, after in zip(items, seen[part], strict=True):
            assert {name: after[name] for name in before} == before


async def test_the_work_goes_on(old):
    async with old.open(tasks=[sample.Declared]) as scheduler:
        await old.until(601)
        assert await outcomes(scheduler, "default: running") == ["lost", "succeeded"]
        assert await outcomes(scheduler, "default: retrying") == ["failed", "succeeded"]
        assert await outcomes(scheduler, "out of retries") == ["failed"] * 3
        assert await outcomes(scheduler, "not to rerun") == ["lost"]
        assert (await scheduler.get("running")).state == (await scheduler.get("key")).data
        assert (await scheduler.get("state")).state["runs"] == 3
    assert starts(old, "default: ") == [
        ("asked for", 60),
        ("later", 200),
        ("repeating", 300),
        ("repeating", 600),
        ("retrying", 100),
        ("running", 60),
    ]
    assert old.starts("Declared") == []


async def test_a_backlog_starts_by_priority(old):
    async with old.open(concurrency=1):
        await old.until(61)
    assert old.ids("started")[:3] == ["priority 3", "priority 2", "priority 1"]


async def test_a_run_stays_with_its_node_until_the_lease_of_that_ends(unopened):
    unopened.clock.jump(26)
    async with unopened.open() as scheduler:
        [writer] = [each for each in await scheduler.nodes() if each.name == "writer"]
        await unopened.until(60)
    assert (writer.last_seen, unopened.starts("default: running")) == (at(0), [30])


async def test_a_paused_group_starts_only_what_was_asked_for_until_it_is_resumed(old):
    async with old.open() as scheduler:
        await old.until(400)
        assert starts(old, "stopped: ") == [("asked for", 60)]
        await scheduler.resume_group("stopped")
        await old.until(500)
        await scheduler.reschedule("stopped: done", Once())
        await old.until(601)
        assert await status(scheduler, "paused twice") == "paused"
        assert await status(scheduler, "in a paused group") == "paused"
    assert starts(old, "stopped: ") == [
        ("asked for", 60),
        ("done", 500),
        ("later", 400),
        ("repeating", 600),
        ("retrying", 400),
        ("running", 400),
    ]


def test_an_upgrade_that_fails_changes_nothing(old, url):
    # Its last index cannot be made, when the rows have been rewritten already.
    execute(url, "CREATE INDEX actors_tasks_manual ON actors_runs (node)")
    before = tables(url)
    with pytest.raises(actors.StoreError, match="actors_tasks_manual"), actors.connect(url) as new:
        new.stats()
    assert tables(url) == before


@pytest.fixture(scope="module")
def released_code(tmp_path_factory):
    variables = released.unpack(tmp_path_factory.mktemp("released"))
    return variables or pytest.skip(f"git does not have the commit {released.COMMIT} here")


def read_until(program, *texts):
    while not all(text in program.output for text in texts):
        program.wait_for("")


@pytest.mark.real_time
async def test_a_live_node_of_format_1_stops_and_loses_no_run(released_code, lab, url):
    with running(node.__name__, url, 3, **released_code) as program:
        read_until(program, *(f"holding {task_id}" for task_id in node.HELD))
        with actors.connect(url) as client:
            client.add(node.follow, Once(), id="from the new")
        upgraded = tables(url)

        program.send("go")
        program.send("add")
        read_until(program, "let go of ends late", "refused:", "could not check in:")
        read_until(program, "ends its runs", "let go of never ends")
        program.send("health")
        assert "Upgrade the package" in program.wait_for("health:")
        assert tables(url) == upgraded

        async with lab.open(node="new", shared={"node": "new"}) as scheduler:
            await lab.event("succeeded", count=5)
            for task_id in node.HELD:
                assert await outcomes(scheduler, task_id) == ["lost", "succeeded"]
                assert (await scheduler.get(task_id)).state == {"node": "new"}
            program.process.terminate()
            assert "followed on" not in program.finish()
            runs = await scheduler.history(outcome="succeeded")
    expected = ["after ends late", "after never ends", "ends late", "from the new", "never ends"]
    assert sorted((run.task_id, run.node) for run in runs) == [(each, "new") for each in expected]
