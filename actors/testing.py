"""Help for testing programs that use the scheduler."""

from typing import Any

import trio

from actors._api.running_due import run_due
from actors._api.scheduler import Scheduler
from actors._clock import VirtualClock
from actors._errors import SchedulerClosed
from actors._loops.bridge import on_trio
from actors.core import Child

__all__ = ["VirtualClock", "crash", "run_due"]


async def crash(scheduler: Scheduler, name: str) -> None:
    """Make an actor of `scheduler.tree()` fail, as a bug would.

    `name` is looked up first among the node's own actors, such as `"timer"`, `"limiter"` and
    `"store"`, then among the groups, and then among the tasks. If the actor is already down, this
    waits for its restart first.
    """
    await on_trio(_crash, scheduler, name)


async def _crash(scheduler: Scheduler, name: str) -> None:
    actor = await _find(scheduler, name)
    while not actor.running:
        if scheduler._root.closed:
            raise SchedulerClosed
        if actor.closed:
            return
        await trio.sleep(0.001)
    actor.fail(RuntimeError(f"{name} was crashed by a test"))
    await trio.lowlevel.checkpoint()


async def _find(scheduler: Scheduler, name: str) -> Child[Any]:
    node, root = scheduler._node, scheduler._root
    for part in (root, *root.children.values()):
        if part.name == name:
            return part
    if found := _in_memory(root, name):
        return found
    # An idle task has no actor in memory, and its group may have no supervisor yet.
    if name in (await scheduler._idle(0)).counts:
        return node.directory.supervisor(name)
    task = (await scheduler._views([name])).get(name) if name.isprintable() else None
    if task is None or task.removed or task.finished or node.shutdown.runs_ended:
        raise ValueError(f"the tree has no actor named {name!r}")
    return node.directory.actor_for(name, task.definition.options.group)


def _in_memory(root: Child[Any], name: str) -> Child[Any] | None:
    level = [child for part in root.children.values() for child in part.children.values()]
    everyone = [*level, *(child for parent in level for child in parent.children.values())]
    return next((actor for actor in everyone if actor.name == name), None)
