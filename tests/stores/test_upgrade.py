"""From formats 1 and 2 to today's, on stores that the released versions write themselves.

Those versions are also the judges: they say what there is to read, and which runs are to come.
"""

import contextlib
import functools
import json
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, wait

import pytest
import trio

import actors
from actors._db.database import Database
from actors._db.tables import FORMAT, TABLES
from actors._run.alert_targets import Target
from actors._upgrade import old_tables
from tests import mysql
from tests.django.sites import Site, database
from tests.programs import running
from tests.scheduler.helpers import Lab, logged, outcomes
from tests.stores.helpers import eventually
from tests.stores.upgrade import jobs, node
from tests.stores.upgrade.released import (
    Original,
    Release,
    connect,
    contents,
    execute,
    path_of,
    table_names,
)

EVERY_STORE = ("sqlite-1", "sqlite-2", "postgres-1", "postgres-2", "mysql-2", "mariadb-2")
EVERY_DIALECT = ("sqlite-2", "postgres-2", "mysql-2")


def on(*names):
    return pytest.mark.parametrize("original", names, indirect=True)


@pytest.fixture(scope="module")
def originals(request, tmp_path_factory):
    new_folder = functools.partial(tmp_path_factory.mktemp, "upgrade")
    release = functools.cache(lambda number: Release(number, new_folder()))

    @functools.cache
    def written(kind, number):
        server = None if kind == "sqlite" else request.getfixturevalue(kind)
        return Original(release(number), kind, server, new_folder)

    return written


@pytest.fixture
def original(request, originals, monkeypatch):
    monkeypatch.setattr(old_tables, "PAGE", 7)
    kind, number = request.param.split("-")
    return originals(kind, int(number))


@pytest.fixture
def old(original):
    """The URL of a copy."""
    return original.copy()


def command(url, *arguments, status=0):
    with running("actors", *arguments, ACTORS_STORE=url) as program:
        output = program.process.stdout.read()
        assert program.process.wait() == status, output
    return output


def stored_format(url):
    return execute(url, "SELECT format FROM actors_meta")[0][0]


def differences(original, target):
    """Where today's client reads something else than the release did."""
    with actors.connect(target) as client:
        seen = jobs.describe(client)
    assert seen.keys() == original.seen.keys()
    return {
        (name, field): (before, seen[name][field])
        for name, fields in original.seen.items()
        for field, before in fields.items()
        if before != seen[name][field]
        # A job is parked again by the first node that has its code.
        if not (field == "waiting_for" and "the limit" in before)
    }


@on(*EVERY_STORE)
def test_a_client_reads_all_that_the_release_read(original, old):
    assert differences(original, old) == {}
    assert stored_format(old) == FORMAT


@on("postgres-1", "postgres-2")
def test_a_database_that_publishes_all_tables_is_upgraded(original, old):
    execute(old, "CREATE PUBLICATION everything FOR ALL TABLES")
    assert differences(original, old) == {}


@on(*EVERY_STORE)
async def test_the_work_goes_on_as_it_would_have_under_the_release(
    original, originals, old, monkeypatch
):
    number, lab = original.release.number, Lab(old)
    monkeypatch.setattr(Target, "send", jobs.alert_sender(lab.notes, second_is_down=False))
    notes, expected = await jobs.go_on(lab, number), originals("sqlite", number).sequel
    notes = [each for each in notes if each.get("alert") != "missed a run"]  # That alert is new.
    ours, theirs = (Counter(map(json.dumps, each)) for each in (notes, expected))
    assert (ours - theirs, theirs - ours) == ({}, {})
    runs = [(each["key"], each["attempt"]) for each in notes if "key" in each]
    assert len(set(runs)) == len(runs) > 20


@on("sqlite-2")
def test_the_release_has_each_kind_of_work_left_to_do(original):
    """Otherwise the two versions could agree on doing nothing."""

    def of(task_id, field):
        return [
            each[field] for each in original.sequel if each["task"] == task_id and field in each
        ]

    assert of("default: running", "attempt") == of("default: retrying", "attempt") == [2]
    assert of("old data", "data") == ["{'hangs': True, 'n': 1}", "{'n': 2}"]
    assert of("edited", "data")[0] == "{'n': 2}"
    assert (len(of("backfill", "key")), len(of("backfill while paused", "key"))) == (112, 56)
    assert [of(f"rate {number}", "at")[0] > 200 for number in (2, 3, 4)] == [True] * 3
    assert of("mail: running", "inbox") == ["[{'n': 1}, 'é']", "['came meanwhile']"]
    assert of("both", "results")[0] == "{'quick': 'quick for 10', 'slow': 'slow for 10'}"
    assert all(of(each, "results") for each in ("half", "skipped", "held", "held by a failure"))
    assert (of("call: failed", "alert")[0], of("call: failed", "first")[0]) == ("gave up", False)
    assert of("missed", "key") == of("cancelled", "key") == []


@on("sqlite-2")
async def test_a_process_without_the_code_upgrades_and_a_backlog_starts_by_priority(original, old):
    output = command(old, "upgrade")
    assert "Upgrading: 100%\nUpgraded the store." in output
    lab = Lab(old)
    lab.shared["now"] = lab.clock.now
    lab.clock.jump(jobs.RESUMED_AT)
    async with lab.open(concurrency=1, poll=60) as scheduler:
        await lab.event("started", count=3)
        assert lab.ids("started")[:3] == ["priority 3", "priority 2", "priority 1"]
        await lab.until(200)
        assert await outcomes(scheduler, "default: retrying") == ["failed", "succeeded"]


# The way back

BACK_TO_THE_OLD_TABLES = (
    "DROP TABLE actors_tasks, actors_jobs, actors_attempts, actors_limits, actors_waitlists, "
    "actors_dependencies, actors_inputs, actors_letters, actors_alerts, actors_groups, "
    "actors_nodes, actors_declarations, actors_sender, actors_letter_keys, actors_steps, "
    "actors_children",
    "ALTER TABLE actors_old_runs RENAME TO actors_runs",
    "ALTER TABLE actors_old_nodes RENAME TO actors_nodes",
    "ALTER TABLE actors_old_paused_groups RENAME TO actors_paused_groups",
    "ALTER TABLE actors_old_tasks RENAME TO actors_tasks",
)


@on(*EVERY_DIALECT, "sqlite-1", "postgres-1")
def test_the_release_is_shut_out_and_there_is_a_way_back(original, old):
    number, before = original.release.number, contents(old)
    with actors.connect(old) as client:
        client.cancel("default: later")
    assert "Upgrade the package" in original.release.run("read", old)
    if original.kind == "sqlite":
        assert table_names(old) == sorted(["actors_meta", *(table.name for table in TABLES)])
        path_of(f"{old}.format{number}").replace(path_of(old))
    else:
        for statement in (*BACK_TO_THE_OLD_TABLES, f"UPDATE actors_meta SET format = {number}"):
            execute(old, statement)
    after = contents(old)
    assert after | {"actors_writers": []} == before | {"actors_writers": []}
    assert original.release.run("read", old) == original.seen
    assert differences(original, old) == {}


@on("postgres-2", "mysql-2")
def test_the_old_tables_stay_until_they_are_dropped(original, old):
    with actors.connect(old) as client:
        client.stats()
    assert sum(name.startswith("actors_old_") for name in table_names(old)) == 4
    dropping = command(old, "upgrade", "--drop-old")
    assert dropping == "The store is up to date.\nDropped the old tables.\n"
    with actors.connect(new := original.empty()) as client:
        client.stats()
    assert table_names(old) == table_names(new)
    assert differences(original, old) == {}


@on("sqlite-2")
def test_without_its_copy_a_file_is_not_upgraded(original, old):
    before = contents(old)
    path_of(f"{old}.format2").mkdir()
    with pytest.raises(actors.StoreError, match="format2"), actors.connect(old) as client:
        client.stats()
    assert contents(old) == before


# Other processes


@on("sqlite-1", "postgres-2")
@pytest.mark.real_time
async def test_no_upgrade_happens_under_a_live_node_of_the_release(original, caplog):
    url, release = original.empty(), original.release
    lab, opened = Lab(url, virtual=False), []

    async def new_node():
        async with lab.open(node="new", poll=0.05, shared={"node": "new"}) as scheduler:
            opened.append(scheduler)
            await lab.event("succeeded", "after never ends")
            assert await outcomes(scheduler, "never ends") == ["lost", "succeeded"]
            assert await outcomes(scheduler, "ends late") == ["succeeded"]
            assert (await scheduler.get("ends late")).state == {"node": "old"}

    with running(node.__name__, url, 3, **release.variables) as program:
        while program.output.count("holding") < len(node.HELD):
            program.wait_for("holding")
        tables = table_names(url)
        with pytest.raises(actors.StoreError, match="runs on it: old"), actors.connect(url) as new:
            new.stats()
        assert "runs on it: old" in command(url, "list", status=1)
        async with trio.open_nursery() as nursery:
            nursery.start_soon(new_node)
            await eventually(lambda: logged(caplog, "waiting to start"))
            program.send("go")
            program.wait_for("followed on old")
            assert (opened, stored_format(url), table_names(url)) == ([], release.number, tables)
            program.process.kill()
    assert len(logged(caplog, "waiting to start")) == 1


@on("postgres-2", "mysql-2")
def test_a_node_that_checks_in_at_the_last_moment_stops_the_upgrade(original, old, monkeypatch):
    def check_in(database, found):
        execute(old, f"UPDATE actors_nodes SET expires_at = {(time.time() + 60) * 1e6:.0f}")
        return False

    monkeypatch.setattr(Database, "back_up", check_in)
    with pytest.raises(actors.StoreError, match="runs on it: writer"), actors.connect(old) as new:
        new.stats()
    assert stored_format(old) == 2


def stalled_upgrade(url):
    [(runs,)] = execute(url, "SELECT count(*) FROM actors_runs")
    return running("tests.stores.upgrade.stalling", url, runs + 20)


@on(*EVERY_DIALECT)
def test_an_upgrade_that_is_killed_changes_nothing_or_is_finished_by_the_next(original, old):
    before = contents(old)
    with stalled_upgrade(old) as program:
        program.wait_for("stalled")
    if original.kind in mysql.KINDS:  # There the renaming has been committed.
        assert "actors_old_tasks" in table_names(old)
    else:
        assert contents(old) == before
    assert differences(original, old) == {}


@on(*EVERY_DIALECT)
def test_those_who_open_the_store_during_an_upgrade_wait_for_it(original, old, caplog):
    caplog.set_level("INFO", "actors")
    with stalled_upgrade(old) as program, ThreadPoolExecutor() as pool:
        program.wait_for("stalled")
        readers = [pool.submit(differences, original, old) for _ in range(3)]
        assert not wait(readers, timeout=0.3).done
        program.process.stdin.close()
        program.finish()
        assert [each.result() for each in readers] == [{}] * 3
    assert "upgrading" not in caplog.text


@on(*EVERY_DIALECT)
def test_clients_that_open_the_store_at_once_upgrade_it_once(original, old, caplog):
    caplog.set_level("INFO", "actors")
    with ThreadPoolExecutor() as pool:
        assert list(pool.map(differences, [original] * 3, [old] * 3)) == [{}] * 3
    assert caplog.text.count("100%") == 1


# Connections of the caller's own


@on(*EVERY_DIALECT, "postgres-1")
@pytest.mark.parametrize("autocommit", [True, False])
def test_a_callers_connection_upgrades_the_store(original, old, autocommit):
    with contextlib.closing(connect(old, autocommit=autocommit)) as connection:
        client = actors.connect(connection)
        if original.kind == "mysql" and not autocommit:
            with pytest.raises(actors.StoreError, match="would commit your transaction"):
                client.add(jobs.job, actors.Once(), id="new")
            assert stored_format(old) == 2
            return
        client.add(jobs.job, actors.Once(), id="new")
        connection.commit()
    assert stored_format(old) == FORMAT
    execute(old, "DELETE FROM actors_tasks WHERE id = 'new'")
    assert differences(original, old) == {}


@on("sqlite-2", "postgres-2")
def test_an_upgrade_inside_a_callers_transaction_is_rolled_back_with_it(original, old):
    before = contents(old)
    with contextlib.closing(connect(old, autocommit=False)) as connection:
        connection.execute("UPDATE actors_meta SET revision = revision")
        client = actors.connect(connection)
        assert client.get("half").status == "waiting"
        connection.rollback()
        assert contents(old) == before
        assert client.get("half").status == "waiting"


@on("postgres-2")
def test_a_callers_snapshot_would_miss_tasks_and_so_upgrades_nothing(original, old):
    with contextlib.closing(connect(old, autocommit=False)) as connection:
        connection.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        with pytest.raises(actors.StoreError, match="actors upgrade"):
            actors.connect(connection).stats()
        connection.commit()
    assert stored_format(old) == 2


@on(*EVERY_DIALECT)
def test_djangos_migrate_upgrades_the_store(original, old, tmp_path):
    on_file = {"ENGINE": "django.db.backends.sqlite3", "NAME": str(path_of(old))}
    default = on_file if original.kind == "sqlite" else database(old)
    Site.on_this_python(tmp_path, DATABASES={"default": default}).manage("migrate")
    assert stored_format(old) == FORMAT
    assert differences(original, old) == {}


# Damage

DAMAGED_TASKS = {
    "priority 1": "progress = 'nonsense'",
    "priority 2": "progress = x'ff00', added = 'none', prunable_at = 'never'",
    "priority 3": "definition = '[1', schedule = x'ff', data = '{'",
    "default: later": "progress = replace(progress, 'Z\"', '\"')",
    "default: running": "progress = replace(progress, 'token\":', 'token\":99999999999999999999')",
    "paused twice": "progress = replace(progress, 'paused', 'pansed')",
    "mail: quiet": "progress = replace(progress, ',3]]', ',3000000000000]]')",
    "backfill": "progress = json_set(progress, '$.extras.backlog[1]', 3000000000000)",
    "call: later": "progress = '{}'",
}


@on("sqlite-2")
def test_a_damaged_row_harms_no_other(original, old):
    for task_id, change in DAMAGED_TASKS.items():
        execute(old, f"UPDATE actors_tasks SET {change} WHERE id = '{task_id}'")
    columns = "added, phase, failures, priority, task_group, code, search, progress, schedule"
    for kind in ("result", "mark", "input", "limit", "alerts", "nodes"):
        for ending in ("'no such thing'", "CAST(x'ffff' AS TEXT)"):
            execute(
                old,
                f"INSERT INTO actors_tasks (id, {columns}, definition, data) "
                f"SELECT char(1) || '{kind} ' || {ending}, {columns}, definition, data "
                f"FROM actors_tasks WHERE id >= char(1) || '{kind}' LIMIT 1",
            )
    execute(old, "UPDATE actors_runs SET run_key = 'nonsense' WHERE number = 1")
    execute(
        old,
        "INSERT INTO actors_runs VALUES (0, 'half', 'x', 1, 2, 3, 4, 5, 0, 6, 7, 8, 9)",
    )
    execute(old, "UPDATE actors_nodes SET expires_at = 'never'")
    with actors.connect(old) as client:
        tasks = {task.id: jobs.fields(task) for task in client.tasks(limit=None)}
        assert len(client.history(limit=None)) == sum(n.startswith("run ") for n in original.seen)
        assert client.result("call: done") == "call: done for 0"
        assert "call: later" in client.get("half").waiting_for
    assert all(tasks.pop(task_id) for task_id in DAMAGED_TASKS)
    for task_id, fields in tasks.items():
        before = original.seen[f"task {task_id}"]
        assert {name: fields[name] for name in before} | {"waiting_for": None} == before | {
            "waiting_for": None
        }


@on("sqlite-2")
async def test_a_task_waits_for_a_damaged_one_until_that_is_added_again(original, old, monkeypatch):
    execute(old, "UPDATE actors_tasks SET progress = '' WHERE id = 'call: later'")
    lab = Lab(old)
    lab.shared["now"] = lab.clock.now
    lab.clock.jump(jobs.RESUMED_AT)
    monkeypatch.setattr(Database, "now", lambda _: lab.clock.now())
    async with lab.open(poll=60) as scheduler:
        await lab.until(250)
        assert (lab.starts("call: running"), lab.starts("half")) == ([100], [])
        assert (await scheduler.get("call: later")).status == "missing"
        await scheduler.add(jobs.job, actors.Once(), id="call: later")
        await lab.until(251)
    assert lab.starts("half") == [250]
