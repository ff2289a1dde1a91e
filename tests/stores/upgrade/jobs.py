"""The tasks of the stores to upgrade. Those name this module, so add to it and change nothing."""

import trio

from actors import Every, Once, TaskSpec
from tests.scheduler.helpers import fail, hang, steady, work
from tests.stores.formats.sample import plain

WRITTEN_AT = 60


async def cut_off(ctx):
    if ctx.attempt == 1:
        await trio.sleep_forever()


async def add_busy_tasks(scheduler):
    """A task in each state that format 2 stores or finds in another way."""
    for group in ("default", "stopped"):
        options = {"group": group}
        await scheduler.add(cut_off, Once(), id=f"{group}: running", **options)
        retry = {"data": {"fails": 1}, "retry": steady(1, 100)}
        await scheduler.add(work, Once(), id=f"{group}: retrying", **retry, **options)
        await scheduler.add(plain, Once(), id=f"{group}: done", **options)
        await scheduler.add(plain, Once(after=200), id=f"{group}: later", **options)
        await scheduler.add(plain, Every(300), id=f"{group}: repeating", **options)
        await scheduler.add(plain, Every(9000), id=f"{group}: asked for", **options)
    await scheduler.add(plain, Every(300), id="paused twice", group="stopped")
    await scheduler.pause("paused twice")
    await scheduler.add(hang, Once(), id="not to rerun", rerun=False)
    await scheduler.add(fail, Once(), id="out of retries", retry=steady(2, 40))
    await scheduler.add_many(
        TaskSpec(plain, Once(after=30), id=f"priority {priority}", priority=priority)
        for priority in (1, 3, 2)
    )


async def leave_work_waiting(scheduler):
    await scheduler.pause_group("stopped")
    await scheduler.run_now("default: asked for")
    await scheduler.run_now("stopped: asked for")


def describe(client):
    """All that a client can read, in a form that two versions can compare."""
    return {
        "tasks": [_fields(task) for task in client.tasks(limit=None)],
        "history": [_fields(run) for run in client.history(limit=None)],
    }


def _fields(value):
    return {field.name: repr(getattr(value, field.name)) for field in value.__attrs_attrs__}
