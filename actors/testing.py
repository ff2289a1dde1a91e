"""Help for testing programs that use the scheduler."""

import trio

from actors._api.scheduler import Scheduler
from actors._clock import VirtualClock
from actors._errors import SchedulerClosed
from actors.stores._suite import StoreContract

__all__ = ["StoreContract", "VirtualClock", "crash"]


async def crash(scheduler: Scheduler, name: str) -> None:
    """Make an actor of `scheduler.tree()` fail, as a bug would.

    `name` is that of a part such as `"timer"`, `"limiter"` or `"store"`, of a group, or of a task;
    they are tried in that order. An actor that is down already is waited for first.
    """
    level = [scheduler._root, *scheduler._root.children.values()]
    while not (found := [actor for actor in level if actor.name == name]):
        if not (level := [child for actor in level for child in actor.children.values()]):
            raise ValueError(f"the tree has no actor named {name!r}")
    actor = found[0]
    while not actor.running:
        if scheduler._root.closed:
            raise SchedulerClosed
        if actor.closed:
            return
        await trio.sleep(0.001)
    actor.fail(RuntimeError(f"{name} was crashed by a test"))
    await trio.lowlevel.checkpoint()
