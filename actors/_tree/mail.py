"""Users' messages to a task: which are accepted, and how they take turns with its runs."""

from collections.abc import Awaitable, Callable
from typing import Any

import trio

from actors._errors import ActorsError, MailboxFull, SchedulerClosed, UnknownTask
from actors._model.row import Row
from actors._run.attempt import inside
from actors._run.errors import being_cancelled, is_interrupt, own_error
from actors._run.in_thread import open_caller
from actors._run.instance import Instance
from actors._tasks.task import Task
from actors._tree.messages import Letter
from actors._tree.node import Node, logger
from actors.core import Actor, Child

MAX_LETTERS = 10_000

Addressee = tuple[Instance, Callable[[], Awaitable[Task]]]


def refusal(mailbox: Child[Any], row: Row | None, *, known: bool) -> Exception | None:
    """Why a task takes no letter now. Until its row is `known`, the sender has checked that."""
    if known and (error := unreachable(mailbox.name, row)):
        return error
    if len(mailbox.deferred) >= MAX_LETTERS:
        return MailboxFull(f"{MAX_LETTERS} messages are already waiting for {mailbox.name!r}")
    return None


def unreachable(task_id: str, row: Row | None) -> Exception | None:
    if row is None or row.removed:
        return UnknownTask(task_id)
    code = row.definition.code
    if code.target is None:
        return ActorsError(f"{task_id!r} takes no mail here: {code.name} cannot be imported")
    if row.definition.runs_outside:
        return TypeError(f"{task_id!r} takes no mail: it runs in a process of its own")
    if "receive" not in code.hooks:
        return TypeError(
            f"{task_id!r} takes no mail: that needs a Task subclass with receive(self, message)"
        )
    return None


def refuse_waiting(mailbox: Child[Any], error: Exception | None) -> None:
    while error and mailbox.has_deferred:
        if question := mailbox.deferred.popleft().question:
            question.refuse(error)


class Reader:
    """Hands letters to the instance between runs.

    Letters that came before a run fell due go ahead of it. Later ones are handled for as long as
    the run waits for capacity, so neither can starve the other.
    """

    def __init__(self, node: Node, mailbox: Child[Any]) -> None:
        self._node = node
        self._mailbox = mailbox
        self._job: trio.CancelScope | None = None
        self._reading = False
        self._ahead: int | None = None  # letters that go ahead of the run; None if none is due
        self._in_the_way = False

    @property
    def active(self) -> bool:
        return self._job is not None

    def lets_run(self, *, requested: bool) -> bool:
        """A run is due: whether it may ask for its token, or go on asking."""
        if self._ahead is None:
            self._ahead = len(self._mailbox.deferred)
        if requested or not (self._reading or (self._ahead and self._mailbox.has_deferred)):
            return True
        self._in_the_way = True
        return False

    def make_way(self) -> bool:
        """A token has come: whether a letter is in hand, after which the reader will pause."""
        self._in_the_way = self._reading
        return self._reading

    def run_began(self) -> None:
        self._ahead, self._in_the_way = None, False

    def start(
        self, actor: Actor[Any], addressee: Callable[[], Addressee | None], done: Callable[[], None]
    ) -> None:
        if self._job is None:
            self._job = actor.spawn(self._read, addressee, done)

    def cancel(self) -> None:
        if self._job is not None:
            self._job.cancel()

    async def _read(
        self, addressee: Callable[[], Addressee | None], done: Callable[[], None]
    ) -> None:
        inside.set((self._node, self._mailbox.name))
        try:
            await trio.lowlevel.checkpoint()  # a token that is free arrives meanwhile
            while self._mailbox.has_deferred and (found := addressee()):
                self._reading = True
                await self._deliver(*found)
                if self._in_the_way and not self._ahead:
                    break
                await trio.lowlevel.checkpoint()
        finally:
            self._job = None
            self._reading = self._in_the_way = False
            done()

    async def _deliver(self, instance: Instance, ready: Callable[[], Awaitable[Task]]) -> None:
        letter = None
        try:
            with instance:
                task = await ready()
                if not (letter := self._take()):  # only now, or a restart could lose it unread
                    return
                async with open_caller(self._node, None) as caller:
                    reply = await caller.call(task.receive, letter.message)
        except BaseException as raised:
            if not (letter := letter or (None if being_cancelled() else self._take())):
                return
            error = self._for_sender(own_error(raised))
            if letter.question is not None:
                letter.question.refuse(error)
            elif not being_cancelled():
                logger.error(
                    "%r failed on a message: %r", self._mailbox.name, error, exc_info=error
                )
        else:
            if letter.question is not None:
                letter.question.answer(reply)

    def _take(self) -> Letter | None:
        self._ahead = self._ahead and self._ahead - 1
        return self._mailbox.deferred.popleft() if self._mailbox.has_deferred else None

    def _for_sender(self, error: BaseException) -> Exception:
        """Only an `Exception` is passed on: a task's `sys.exit()` must not end its sender."""
        if isinstance(error, Exception):
            return error
        if is_interrupt(error):
            self._node.interrupt()
        if self._node.shutdown.begun:
            return SchedulerClosed()
        stand_in = ActorsError(f"{self._mailbox.name!r} did not finish the message: {error!r}")
        stand_in.__cause__ = error
        return stand_in
