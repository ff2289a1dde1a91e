"""Whenever work that should happen does not, somebody is told: by webhook and by mail."""

import sqlite3
import threading

import pytest

import actors
from actors import After, Command, DailyAt, Every, Once, TaskSpec
from actors._node import monitor
from tests.scheduler.helpers import DAY, HOUR, fail, hang, noop, released

WAYS = {}


def way(*titles, **options):
    def register(arrange):
        WAYS[arrange.__name__] = arrange, options, list(titles)

    return register


@way("t gave up")
async def failing(lab, scheduler):
    await scheduler.add(fail, Every("10m"), id="t")


@way("t is still running")
async def hanging(lab, scheduler):
    await scheduler.add(hang, Every("10m"), id="t")


@way("t missed a run")
async def too_late(lab, scheduler):
    await scheduler.add(noop, Once(scheduler.now().replace(year=2025)), id="t", max_late=60)


@way("t missed a run")
async def downtime(lab, scheduler):
    await scheduler.add(noop, DailyAt("00:10", tz="UTC"), id="t", catch_up="skip")
    await scheduler.standby()
    await lab.until(HOUR / 2)
    await scheduler.activate()


@way("t cannot start", concurrency=1)
async def starved(lab, scheduler):
    await scheduler.add(hang, Once())
    await scheduler.add(noop, Every("10m"), id="t")


@way("t cannot start", concurrency=1)
async def starved_under_a_limit(lab, scheduler):
    await scheduler.add(hang, Once())
    await scheduler.add(noop, Once(after=1), id="t", limit=actors.Limit("api", concurrency=5))


@way("t cannot start", except_groups=["video"])
async def without_a_node(lab, scheduler):
    await scheduler.add(noop, Every("10m"), id="t", group="video")


@way("t is retired")
async def retired(lab, scheduler):
    await scheduler.declare([TaskSpec(noop, Every("10m"), id="t")])
    await scheduler.declare([])


@way("t missed a run")
async def waiting_for_a_join(lab, scheduler):
    await scheduler.add(noop, actors.Cron("0,20,40 * * * *"), id="a")
    await scheduler.add(noop, actors.Cron("10,30,50 * * * *"), id="b")
    await scheduler.add(noop, After("a", "b"), id="t")


@way("t printed output")
async def failing_in_a_pipe(lab, scheduler):
    command = Command("(echo no such table >&2; false) | cat", alert_on_output=True)
    await scheduler.add(command, Once(), id="t")
    await scheduler.add(Command("true", alert_on_output=True), Once())
    await scheduler.add(Command("echo chatter"), Once())


@way()
async def paused_on_purpose(lab, scheduler):
    await scheduler.pause_group("video")
    await scheduler.add(noop, Once(), group="video")
    await scheduler.pause(await scheduler.add(noop, Every("10m")))


@pytest.mark.trio_only
@pytest.mark.parametrize("name", WAYS)
async def test_somebody_is_told_once(lab, hook, inbox, name):
    arrange, options, titles = WAYS[name]
    async with lab.open(alerts=[hook.url, inbox.url], grace=0, poll="1d", **options) as scheduler:
        await arrange(lab, scheduler)
        await lab.until(2 * HOUR)
        assert hook.titles == inbox.titles == titles


@pytest.mark.durable
async def test_a_job_whose_code_cannot_be_loaded_alerts_and_is_remembered(lab, hook):
    with actors.connect(lab.store) as client:
        client.add("no_such_module:job", Once(lab.clock.now()), id="t")
    async with lab.open(alerts=hook.url, poll="1d"):
        await lab.until(2 * DAY)
    assert hook.titles == ["t cannot start", "t still needs attention"]
    assert "its code cannot be loaded" in hook.alerts[0]["message"]


@pytest.fixture
def impatient_monitor(monkeypatch):
    for name in ("CHECK_AFTER", "OUTAGE", "FIRST_RECOVERY_TIME"):
        monkeypatch.setattr(monitor, name, 100_000)
    monkeypatch.setattr(monitor, "OVERRUN", 0.1)


@pytest.mark.usefixtures("impatient_monitor")
def test_a_thread_that_outlasts_its_timeout_alerts(hook):
    free = threading.Event()
    with actors.background(alerts=hook.url) as scheduler, released(free):
        scheduler.add(lambda: free.wait(20), Once(), id="t", timeout=0.2)
        hook.wait_for(1)
    assert hook.titles == ["t is still running", "t gave up"]


@pytest.mark.usefixtures("impatient_monitor")
def test_so_does_a_call_to_an_addressed_actor(hook):
    free = threading.Event()

    class Device(actors.Task):
        timeout = 0.2

        def poll(self):
            free.wait(5)

    with actors.background(alerts=hook.url) as scheduler, released(free):
        scheduler.using(id="t").submit(Device.at(7).poll)
        hook.wait_for(1)
    assert hook.titles == ["t is still running", "t gave up"]


@pytest.mark.usefixtures("impatient_monitor")
def test_a_full_disk_alerts_without_the_store(hook, inbox, tmp_path, monkeypatch):
    def connect(*arguments, connect=sqlite3.connect, **options):
        return connect(*arguments, **options, factory=Connection)

    class Connection(sqlite3.Connection):
        def cursor(self):
            return super().cursor(Cursor)

    class Cursor(sqlite3.Cursor):
        def execute(self, sql, *parameters):
            if full.is_set() and sql == "COMMIT":
                raise sqlite3.OperationalError("database or disk is full")
            return super().execute(sql, *parameters)

    full = threading.Event()
    monkeypatch.setattr(sqlite3, "connect", connect)
    options = {"store": f"sqlite:///{tmp_path}/tasks.db", "alerts": [inbox.url, hook.url]}
    with actors.background(**options) as scheduler:
        scheduler.add(noop, Every(0.1))
        full.set()
        hook.wait_for(1)
        full.clear()
        hook.wait_for(2)
    assert hook.titles == inbox.titles == ["the store is failing", "the store has recovered"]
    assert "disk is full" in hook.alerts[0]["message"]


@pytest.mark.usefixtures("impatient_monitor")
def test_a_store_that_is_gone_alerts(hook, tmp_path):
    with actors.background(
        store=f"sqlite:///{tmp_path}/t.db", alerts=hook.url, grace=0
    ) as scheduler:
        scheduler.add(noop, Every(0.1))
        (tmp_path / "t.db").unlink()
        hook.wait_for(1)
    assert hook.titles == ["the store is failing"]


async def test_overlapping_runs_that_hang_leave_room_for_others(lab):
    async with lab.open(concurrency=20, grace=0) as scheduler:
        for task_id in ("one", "two"):
            await scheduler.add(hang, Every(60), id=task_id, overlap="allow")
        await lab.until(HOUR)
        assert (await scheduler.wait(await scheduler.add(noop, Once()))).outcome == "succeeded"
        assert 14 < scheduler.load().in_use < 20


@pytest.mark.durable
async def test_a_task_is_retired_only_when_no_live_node_declares_it(lab):
    async def statuses(scheduler):
        return [task.status for task in await scheduler.tasks()]

    both = [TaskSpec(noop, Every("1d"), id=each) for each in "ab"]
    async with lab.open(tasks=both, node="service") as service:
        async with lab.open(tasks=[], node="once"):
            await lab.until(100)
        async with lab.open(tasks=both[:1], node="newer") as newer:
            await lab.until(200)
            assert await statuses(newer) == ["waiting", "waiting"]
            await service.stop()
            await lab.until(300)
            assert await statuses(newer) == ["waiting", "retired"]


@pytest.mark.parametrize("what", [("t", None), (None, "default"), (None, None)])
async def test_a_maintenance_window_ends_by_itself(lab, what):
    async with lab.open() as scheduler:
        await scheduler.add(noop, Every(40), id="t")
        await scheduler.pause_group("shelved")
        await scheduler.add(noop, Once(), group="shelved")
        await scheduler._pause_for(100, *what)
        await lab.until(99)
        task = await scheduler.get("t")
        assert (task.status, "00:01:40" in task.waiting_for) == ("paused", True)
        await lab.until(170)
    assert lab.starts() == [120, 160]
