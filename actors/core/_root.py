"""Running a tree inside an `async with` block."""

import contextlib
import contextvars
from collections.abc import AsyncIterator
from typing import Any

import trio

from actors._values import Duration
from actors.core._actor import Child
from actors.core._dispatcher import Dispatcher
from actors.core._supervisor import Strategy, Supervisor


@contextlib.asynccontextmanager
@trio.lowlevel.enable_ki_protection
async def supervise(
    *children: Child[Any],
    strategy: Strategy | str = Strategy.ONE_FOR_ONE,
    max_restarts: int | None = 3,
    within: Duration = 5,
    backoff: Duration = 0.01,
) -> AsyncIterator["Root"]:
    """Run the children under a root `Supervisor`, and yield its address.

    However the block is left, the children stop in reverse order, and an exception from the block
    comes out as itself. If the root gives up, the block is cancelled and raises `TooManyRestarts`.
    """
    supervisor = Supervisor(
        *children, strategy=strategy, max_restarts=max_restarts, within=within, backoff=backoff
    )
    host = _Host()
    root = Root(supervisor, host)
    error: BaseException | None = None
    async with trio.open_nursery() as nursery:
        contextvars.Context().run(nursery.start_soon, host.run, root)
        try:
            with trio.CancelScope(shield=True):
                await host.ready.wait()
            with host.block:
                yield root
        except BaseException as raised:
            # The error is raised outside the nursery, so that it is not wrapped in an
            # ExceptionGroup.
            error = raised
        root.stop()
        while not host.done.is_set():
            try:
                with trio.CancelScope(shield=True):
                    await host.done.wait()
            except KeyboardInterrupt as interrupt:
                error = error or interrupt
                root._halt()
        nursery.cancel_scope.shield = True
    if error := host.failure or error:
        raise error


class Root(Child[Any]):
    """The address of the top supervisor."""

    def __init__(self, supervisor: Supervisor, host: "_Host") -> None:
        super().__init__("root", lambda: supervisor)
        self._host = host

    def stop(self) -> None:
        """Begin to stop the tree before the block ends."""
        self._host.leave.set()

    async def wait_until_stopped(self) -> None:
        """Wait until every actor of the tree has stopped."""
        await self._host.done.wait()


class _Host(Supervisor):
    """Stands in as the root's supervisor, and turns its failure into the block's."""

    def __init__(self) -> None:
        super().__init__()
        self._dispatcher = Dispatcher()
        self._lines = (self._dispatcher.singles, self._dispatcher.batches)
        self.block = trio.CancelScope()
        self.ready, self.leave, self.done = trio.Event(), trio.Event(), trio.Event()
        self.failure: BaseException | None = None

    @trio.lowlevel.enable_ki_protection
    async def run(self, root: Child[Any]) -> None:
        # Shielded, or cancelling the block would end every actor at once and out of order.
        with trio.CancelScope(shield=True):
            async with trio.open_nursery() as self._nursery:
                self._nursery.start_soon(self._dispatcher.run, name="dispatcher")
                root._start(self)
                self.ready.set()
                await self.leave.wait()
                await self.stop_children([root])
                root._close()
                self._nursery.cancel_scope.cancel()
        self.done.set()

    def _child_ended(self, child: Child[Any], error: BaseException | None) -> None:
        self.failure = error
        self.leave.set()
        self.block.cancel()
