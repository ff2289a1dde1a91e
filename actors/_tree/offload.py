"""Calling the store from the loop."""

import math
from collections.abc import Callable
from typing import TypeVar, TypeVarTuple

import trio

from actors._clock import thread_at_work
from actors._tree.node import Node

T = TypeVar("T")
Args = TypeVarTuple("Args")


async def offload(
    node: Node,
    function: Callable[[*Args], T],
    *args: *Args,
    limiter: trio.CapacityLimiter | None = None,
) -> T:
    """In a thread if the store can block. Cancelling leaves that thread to end by itself."""
    if not node.gateway.store.durable:
        await trio.lowlevel.checkpoint()
        return function(*args)
    with thread_at_work(node.clock):
        return await trio.to_thread.run_sync(
            function,
            *args,
            abandon_on_cancel=True,
            # Never trio's default limiter, whose places the host's own threads may all have taken.
            limiter=limiter or trio.CapacityLimiter(math.inf),
            thread_name="actors store",
        )


async def in_writer(node: Node, function: Callable[[*Args], T], *args: *Args) -> T:
    """Like `offload`, in the one thread that lives as long as the scheduler.

    That is quicker, and works in an `atexit` hook, where Python 3.12 starts no new thread.
    """
    if not node.gateway.store.durable:
        return function(*args)
    with thread_at_work(node.clock):
        result: T = await node.writer.submit(function, *args).reply()
        return result
