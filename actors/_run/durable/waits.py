"""Waiting in place while any step of the job runs, and unwinding the body when none does."""

import contextlib
from collections.abc import Iterator

import trio

from actors._db.tables import StepKind, StepRow
from actors._run.durable.link import Link

QUIET_TICKS = 12
"""Turns of the loop without a durable call, after which no other branch is about to make one."""


class Waiting(BaseException):
    """Unwinds the body of a job that goes on later. `except Exception` does not catch it."""


class Waits:
    """The calls of a run that are waiting. One of them at a time watches the store for all."""

    def __init__(self, link: Link) -> None:
        self._link = link
        self._parked: dict[int, tuple[StepRow, trio.CancelScope]] = {}
        self._watcher = trio.Lock()
        self._listening = trio.CancelScope()
        self._at_work = self._calls = 0
        self.seen = 0
        # The waits for which the body was unwound.
        self.unwound_for: list[StepRow] = []

    @contextlib.contextmanager
    def call(self) -> Iterator[None]:
        """Count a durable call as under way."""
        self._count(+1)
        try:
            yield
        finally:
            self._count(-1)

    def _count(self, change: int) -> None:
        self._at_work += change
        self._calls += 1
        if self._parked and not self._at_work:
            self._listening.cancel()

    async def park(self, step: StepRow, seen: int) -> None:
        """Return when the step may be over, or raise `Waiting` if the whole job is now waiting.

        `seen` is the value of `self.seen` from before the caller last asked the store.
        """
        if seen != self.seen:
            return
        with trio.CancelScope() as scope:
            self._parked[step.position] = step, scope
            self._listening.cancel()
            self._count(-1)
            try:
                async with self._watcher:
                    while True:
                        await self._watch()
            finally:
                del self._parked[step.position]
                self._count(+1)
        if self.unwound_for:
            raise Waiting

    async def _watch(self) -> None:
        await trio.lowlevel.checkpoint()
        with trio.CancelScope() as self._listening:
            if not self._at_work and await self.is_quiet():
                self.unwound_for = [step for step, _ in self._parked.values()]
                for _, scope in self._parked.values():
                    scope.cancel()
                return
            until = min(
                (step.due_at for step, _ in self._parked.values() if step.due_at), default=None
            )
            seen, self.seen = self.seen, await self._link.news(self.seen, until)
            now = self._link.now()
            for step, scope in self._parked.values():
                listens = step.children or step.kind == StepKind.RECEIVE
                if (step.due_at and step.due_at <= now) or (listens and seen != self.seen):
                    scope.cancel()

    async def is_quiet(self) -> bool:
        """Let other tasks run for a while, and return whether no call began or ended."""
        calls = self._calls
        for _ in range(QUIET_TICKS):
            await trio.lowlevel.checkpoint()
        return calls == self._calls
