"""Users' messages to a task: which are accepted, and how they take turns with its runs."""

import math
from collections.abc import Awaitable, Callable, Collection
from typing import Any, Protocol

import trio

from actors._db.tables import TASKS
from actors._errors import ActorsError, MailboxFull, SchedulerClosed, UnknownTask
from actors._model.times import micros
from actors._node.messages import Flush, Letter, TaskState
from actors._node.node import Node
from actors._run.caller import Caller
from actors._run.errors import being_cancelled, explained, is_interrupt, own_error
from actors._run.host import Host, logger
from actors._run.instance import Instance
from actors._run.stored_values import StoredValues
from actors._run.timeouts import timed_out, within
from actors._tasks.current import activity
from actors._tasks.definition import Definition
from actors._tasks.task import Task
from actors.core import Child

MAX_LETTERS = 10_000

Recipient = tuple[Instance, Callable[[StoredValues | None], Awaitable[Task]]]


def refusal(mailbox: Child[Any], task: TaskState | None, *, known: bool) -> Exception | None:
    """Return the error to refuse a letter with, or `None`.

    Until the task's state is `known` here, the sender's own check is trusted.
    """
    if known and (error := unreachable(mailbox.name, task)):
        return error
    if len(mailbox.deferred) >= MAX_LETTERS:
        return MailboxFull(f"{MAX_LETTERS} messages are already waiting for {mailbox.name!r}")
    return None


def unreachable(task_id: str, task: TaskState | None) -> Exception | None:
    """Return the error that says why this task cannot receive messages, or `None` if it can."""
    if task is None or task.removed:
        return UnknownTask(task_id)
    code = task.definition.code
    if code.target is None:
        return ActorsError(f"{task_id!r} takes no mail here: {code.name} cannot be imported")
    if task.definition.runs_outside:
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


class MailOwner(Protocol):
    """What a `Reader` needs of the task's actor."""

    mailbox: Child[Any]
    task: TaskState | None

    def spawn(self, job: Callable[..., Awaitable[object]], *args: Any) -> trio.CancelScope: ...

    def task_between_runs(self) -> TaskState | None: ...

    def reconcile_if_running(self) -> None: ...


class Reader:
    """Hands letters to the instance between runs, each in a trio task of its own.

    Letters that came before a run fell due go ahead of it. Later ones are handled for as long as
    the run waits for capacity, so neither can starve the other.
    """

    def __init__(self, node: Node, actor: MailOwner) -> None:
        self._node = node
        self._actor = actor
        self._job: trio.CancelScope | None = None
        # How many letters go before the due run, or `None` if no run is due.
        self._ahead: int | None = None
        self._delivery: _Delivery | None = None
        self.gives_way = False

    @property
    def active(self) -> bool:
        return self._job is not None

    def note_if_due(self) -> None:
        task = self._actor.task_between_runs()
        if task is None or task.view is None or task.view.due_at > micros(self._node.due_by()):
            self._ahead = None
        elif self._ahead is None:
            self._ahead = len(self._actor.mailbox.deferred)

    def run_began(self) -> None:
        self._ahead = None

    def start(self, recipient: Callable[[], Recipient | None]) -> None:
        if self._job is None:
            self._job = self._actor.spawn(self._read, recipient)

    def cancel(self) -> None:
        if self._job is not None:
            self._job.cancel()

    def fail(self, instance: Instance, error: BaseException) -> None:
        """Fail the letter that this instance is handling, because its lifespan has failed."""
        if self._delivery is not None and self._delivery.instance is instance:
            self._delivery.refuse(error)
            self.cancel()

    async def wait_for_current_letter(self) -> None:
        if self._delivery is not None:
            await self._delivery.done.wait()

    async def _read(self, recipient: Callable[[], Recipient | None]) -> None:
        mailbox = self._actor.mailbox
        try:
            self.note_if_due()
            if self._ahead == 0:
                await self._give_way()
            if mailbox.has_deferred and (found := recipient()) and (task := self._actor.task):
                self._ahead = self._ahead and self._ahead - 1
                self._delivery = _Delivery(self._node, mailbox, task.definition, found)
                await self._delivery.deliver()
        finally:
            self._job, self._delivery, self.gives_way = None, None, False
            self._actor.reconcile_if_running()

    async def _give_way(self) -> None:
        """Let the due run take a token, if one is free."""
        for gives_way in (True, False):
            self.gives_way = gives_way
            self._actor.reconcile_if_running()
            # The second flush waits for a claim that began before `gives_way` was cleared.
            await self._node.limiter.ask(Flush())


class _Delivery:
    """Delivers one letter.

    The letter stays in the mailbox, safe from restarts, until the instance is ready.
    """

    def __init__(
        self, node: Node, mailbox: Child[Any], definition: Definition, recipient: Recipient
    ) -> None:
        self._node = node
        self._mailbox = mailbox
        self._stored = definition.code.stored
        self._timeout = timeout = definition.options.timeout
        self._deadline = trio.current_time() + timeout.total_seconds() if timeout else math.inf
        self._letter: Letter | None = None
        self.instance, self._get_task = recipient
        self.done = trio.Event()

    @property
    def host(self) -> Host:
        return self._node.host

    @property
    def task_id(self) -> str:
        return self._mailbox.name

    @property
    def actors(self) -> Collection[str]:
        return [self.task_id]

    def context(self) -> None:
        """Return nothing: a message is not an attempt, so it has no `Context`."""

    async def deliver(self) -> None:
        activity.set(self)
        try:
            with self.instance:
                work = self._receive()
                reply = await (within(self._timeout, work, "receive") if self._timeout else work)
        except BaseException as raised:
            if not being_cancelled():
                self._letter = self._letter or self._take()
            error = explained(own_error(raised), self.host.executor.loop)
            if self._letter and not self._letter.question and not being_cancelled():
                name = self._mailbox.name
                logger.error("%r failed on a message: %r", name, error, exc_info=error)
            self.refuse(error)
        else:
            if self._letter and self._letter.question:
                self._letter.question.answer(reply)
        finally:
            self.done.set()

    def refuse(self, error: BaseException) -> None:
        if is_interrupt(error):
            self._node.shutdown.interrupt()
        if self._letter and self._letter.question:
            self._letter.question.refuse(self._for_sender(error))

    def tell_to_end(self) -> None:
        """Fail the sender's question at the timeout, even though a thread cannot be stopped."""
        if self._timeout and not self.accepts_late_return():
            self.refuse(timed_out(self._timeout, "receive"))

    def accepts_late_return(self) -> bool:
        return trio.current_time() < self._deadline

    async def _receive(self) -> object:
        values = StoredValues(self._stored, await self._read_state()) if self._stored else None
        task = await self._get_task(values)
        self._letter = letter = self._take()
        if letter is None:
            return None
        with Caller(self._node.host, self) as caller:
            reply = await caller.call(task.receive, letter.message)
        if values is not None:
            values.refuse_changes("receive saves nothing, so its change to {} is lost: use a call")
        return reply

    async def _read_state(self) -> dict[str, Any]:
        """Read the state from the store, since another node may have just changed it."""
        store, key = self._node.store, [(self.task_id,)]
        rows = await self._node.threads.call(store.database.read, lambda s: s.get(TASKS, key))
        return store.packing.unpack(rows[0].state if rows else None)

    def _take(self) -> Letter | None:
        return self._mailbox.deferred.popleft() if self._mailbox.has_deferred else None

    def _for_sender(self, error: BaseException) -> Exception:
        """Only an `Exception` is passed on: a task's `sys.exit()` must not end its sender."""
        if isinstance(error, Exception):
            return error
        if self._node.shutdown.begun:
            return SchedulerClosed()
        stand_in = ActorsError(f"{self._mailbox.name!r} did not finish the message: {error!r}")
        stand_in.__cause__ = error
        return stand_in
