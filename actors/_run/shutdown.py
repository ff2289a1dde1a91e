"""The end of the grace period, as a deadline that shielded work is held to."""

import contextlib
import math
from collections.abc import Iterator

import trio

CLEANUP = 10
"""Seconds for a rollback, or for closing a lifespan."""

CLEANUP_PAST_GRACE = 3
"""Seconds by which such cleaning up may outlast the grace period."""


class Shutdown:
    """The state of a node's shutdown, which runs and actors share."""

    def __init__(self, grace: float) -> None:
        self._grace = grace
        self.deadline = math.inf
        self.begun = False
        self._started = trio.Event()
        self.runs_ended = False  # Set by the node once its last run is over.
        self.interrupted = trio.CancelScope()
        """The scope around the user's block. Ctrl+C inside a task's code cancels it."""
        self._scopes: dict[trio.CancelScope, float] = {}

    def begin(self, grace: float | None = None) -> None:
        """Start the grace period, or shorten it."""
        grace = self._grace if grace is None else grace
        self.begun = True
        self._started.set()
        self.deadline = min(self.deadline, trio.current_time() + grace)
        for scope, past_grace in self._scopes.items():
            scope.deadline = min(scope.deadline, self.deadline + past_grace)

    async def wait_for_start(self, seconds: float) -> None:
        with trio.move_on_after(seconds, shield=True):
            await self._started.wait()

    def interrupt(self) -> None:
        """Pass on to the program a Ctrl+C that has landed in a task's code."""
        self.begin(0 if self.begun else None)
        self.interrupted.cancel()

    @contextlib.contextmanager
    def scope(
        self, *, past_grace: float = 0, at_most: float = math.inf, shield: bool = True
    ) -> Iterator[trio.CancelScope]:
        """A cancel scope that ends `past_grace` seconds after the grace period does.

        The deadline also applies if the shutdown begins while the scope is open.
        """
        deadline = min(trio.current_time() + at_most, self.deadline + past_grace)
        with trio.CancelScope(deadline=deadline, shield=shield) as scope:
            self._scopes[scope] = past_grace
            try:
                yield scope
            finally:
                del self._scopes[scope]
