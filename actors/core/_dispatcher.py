"""One trio task that gives each actor with mail its turn."""

import contextvars
from collections import deque
from typing import Protocol

import trio

SLICE = 256
"""How many messages are handled before the host's own tasks get the loop back."""

FOLLOW_UPS = 16
"""A slice grows by this for each mailbox in line, so that a busy host cannot outrun it."""

ASKS_PER_CHECKPOINT = 64


class TurnTaker(Protocol):
    """A mailbox, as the dispatcher sees it."""

    def _take_turn(self) -> None: ...


class Line:
    """Mailboxes that wait for their turn."""

    __slots__ = ("asleep", "dispatcher", "mailboxes")

    def __init__(self, dispatcher: "Dispatcher") -> None:
        self.dispatcher = dispatcher
        self.mailboxes: deque[TurnTaker] = deque()
        self.asleep = False  # Whether the dispatcher sleeps, so that whoever joins must wake it.

    def join(self, mailbox: TurnTaker) -> None:
        self.mailboxes.append(mailbox)
        if self.asleep:
            self.dispatcher.wake()


class Dispatcher:
    """Serves the actors that take single messages first, and then those that take batches."""

    def __init__(self) -> None:
        self.singles, self.batches = Line(self), Line(self)
        self._task: trio.lowlevel.Task | None = None
        self._asks = 0
        self._context = contextvars.Context()

    @trio.lowlevel.enable_ki_protection
    async def run(self) -> None:
        self._task = trio.lowlevel.current_task()
        self._context = self._task.context
        singles, batches = self.singles.mailboxes, self.batches.mailboxes
        while True:
            budget = self._serve(SLICE + FOLLOW_UPS * len(singles))
            while budget > 0 and batches:
                batches.popleft()._take_turn()
                budget = self._serve(budget - 1)
            if singles or batches:
                await trio.lowlevel.checkpoint()
            else:
                self.singles.asleep = self.batches.asleep = True
                await trio.lowlevel.wait_task_rescheduled(self._abort_sleep)

    def wake(self) -> None:
        assert self._task is not None
        self.singles.asleep = self.batches.asleep = False
        trio.lowlevel.reschedule(self._task)

    def serve_now(self, mailbox: TurnTaker) -> bool:
        """Serve an `ask` and the mail that it causes. Return whether the asker should yield."""
        # This runs in the dispatcher's context, so the asker and the actors share no variables.
        self._context.run(self._serve_with_follow_ups, mailbox)
        self._asks += 1
        return self._asks % ASKS_PER_CHECKPOINT == 0

    def _serve_with_follow_ups(self, mailbox: TurnTaker) -> None:
        mailbox._take_turn()
        self._serve(SLICE)

    def _serve(self, budget: int) -> int:
        ready = self.singles.mailboxes
        for served in range(budget):
            if not ready:
                return budget - served
            ready.popleft()._take_turn()
        return 0

    def _abort_sleep(self, _: object) -> trio.lowlevel.Abort:
        self.singles.asleep = self.batches.asleep = False
        return trio.lowlevel.Abort.SUCCEEDED
