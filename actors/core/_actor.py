"""An `Actor` is behaviour. Its `Child` is its place in the tree: its mailbox and its life cycle."""

import inspect
from collections.abc import Awaitable, Callable, Mapping
from contextvars import Context
from enum import StrEnum
from typing import Any, ClassVar, Generic, Protocol, TypeVar, TypeVarTuple

import trio

from actors._values import choice
from actors.core._dispatcher import Line
from actors.core._mailbox import Mailbox, Question, refuse_questions
from actors.core._slot import MAX_SPARE, Slot, logger

M = TypeVar("M")
Args = TypeVarTuple("Args")


class Actor(Generic[M]):
    """State that one message at a time may touch. An idle actor costs no trio task.

    An actor's *jobs* are the trio tasks that it starts with `spawn`. An exception from any method
    or job fails the actor: its jobs are cancelled, and its supervisor decides whether a new
    instance takes over the mailbox.
    """

    __slots__ = ("mailbox",)
    _batches: ClassVar[bool] = False

    shutdown: ClassVar[float] = 5
    """How many seconds `stopping` may take."""

    mailbox: "Child[M]"
    """This actor's address. It is set before `started` is called."""

    def started(self) -> None:
        """Called before the first message, on every start and restart."""

    def receive(self, message: M) -> Any:
        """Handle one message. If this is `async def`, the next one waits for it."""
        raise NotImplementedError(f"{type(self).__name__} takes no mail, but got {message!r}")

    def stopping(self) -> Awaitable[None] | None:
        """Called at an orderly stop, with mail still arriving. It may be `async def`.

        When it ends, or `shutdown` seconds do, the actor's jobs are cancelled.
        """
        return None

    def stopped(self) -> None:
        """Called when the last job has ended, after a failure too."""

    def _jobs_done(self) -> None:
        """Called when a job has ended and no other is left, while the actor runs."""

    def spawn(self, job: Callable[[*Args], Awaitable[object]], *args: *Args) -> trio.CancelScope:
        """Run `job` beside the mail, in a clean context. Cancel the scope to end it early."""
        return self.mailbox._spawn(job, args)

    def stop(self) -> None:
        """End this actor normally. Only a permanent child is started again."""
        self.mailbox._end(None)


class BatchActor(Actor[M]):
    """An actor that is handed all its mail at once, when the other actors have none left.

    It therefore sees all consequences of one event together, and never waits for a batch to fill.
    """

    __slots__ = ()
    _batches = True

    def receive_batch(self, messages: list[M | Question[M]]) -> Awaitable[None] | None:
        """Handle the mail, oldest first. Each `Question` is the actor's to answer."""
        raise NotImplementedError


class Restart(StrEnum):
    """When a child that ends is started again."""

    PERMANENT = "permanent"  # Always.
    TRANSIENT = "transient"  # Only after a failure.
    TEMPORARY = "temporary"  # Never.


class Parent(Protocol):
    """What a child needs of its supervisor."""

    mailbox: "Child[Any]"
    _lines: tuple[Line, Line]
    _spare_slots: list[Slot]
    _leaving: "dict[Child[Any], trio.Event]"

    def _start_soon(self, job: Callable[..., Awaitable[None]], *args: object, name: str) -> None:
        """Run one of the child's jobs in the supervisor's nursery."""

    def _child_ended(self, child: "Child[Any]", error: BaseException | None) -> None:
        """Decide whether to restart a child that has failed or stopped."""


class Child(Mailbox[M]):
    """The address of an actor that `factory` makes, and makes again after a failure.

    Mail can be sent before the child has a supervisor, and is kept through every restart.
    """

    __slots__ = (
        "_actor",
        "_children",
        "_factory",
        "_jobs",
        "_receiver",
        "_supervisor",
        "restart",
        "restarts",
    )

    def __init__(
        self,
        name: str,
        factory: Callable[[], Actor[M]],
        restart: Restart | str = Restart.PERMANENT,
    ) -> None:
        self.name = name
        self._mail = self._deferred = self._line = None
        self._factory: Callable[[], Actor[M]] | None = factory
        self.restart = restart if type(restart) is Restart else choice(Restart, restart, "restart")
        self.restarts = 0
        self._actor: Any = None  # Set from the actor's start until its last job has ended.
        self._receiver: Any = None  # The actor, whenever it can take a message.
        self._supervisor: Parent | None = None  # Set while the actor runs.
        self._jobs: set[trio.CancelScope | Slot] | None = None
        self._children: dict[str, Child[Any]] | None = None

    def __repr__(self) -> str:
        return f"<Child {self.name!r}>"

    @property
    def closed(self) -> bool:
        return self._factory is None

    @property
    def running(self) -> bool:
        """Whether an actor serves the mailbox now. It is false during a restart."""
        return self._supervisor is not None

    @property
    def children(self) -> Mapping[str, "Child[Any]"]:
        """A supervisor's children by name, in the order in which they start."""
        return self._children or {}

    def adopt(self, child: "Child[Any]") -> None:
        """Give this supervisor one more child. It starts at once, or when the supervisor does."""
        if self._children is None:
            self._children = {}
        if self._children.setdefault(child.name, child) is not child:
            raise ValueError(f"{self.name!r} already has a child named {child.name!r}")
        if self._supervisor is not None:
            child._start(self._actor)

    def fail(self, error: BaseException) -> None:
        """Make the actor fail, as if it had raised `error`."""
        self._end(error)

    # Mail

    def _take_turn(self) -> None:
        actor, mail = self._receiver, self._mail
        if actor is None or not mail:  # The mailbox joined the line before a restart.
            return
        question = None
        try:
            if actor._batches:
                self._mail = None
                result = actor.receive_batch(mail)
            else:
                if len(mail) == 1:
                    message, self._mail = mail[0], None
                else:
                    message = self._pop(mail)
                if type(message) is Question:
                    question, message = message, message.message
                result = actor.receive(message)
        except BaseException as error:
            refuse_questions(mail if actor._batches else [question], error)
            self._end(error)
            return
        if result is not None and inspect.isawaitable(result):
            self._receiver = None
            self._spawn(self._finish_turn, (result, question))
            return
        if question is not None:
            question.answer(result)
        if self._receiver is actor:
            self._end_turn()

    def _end_turn(self) -> None:
        line = self._supervisor._lines[self._actor._batches]  # type: ignore[union-attr]
        if self._mail is None:
            self._line = line
        else:
            line.join(self)

    async def _finish_turn(self, handler: Awaitable[object], question: Question[M] | None) -> None:
        try:
            result = await handler
        except BaseException as error:
            if failure := _without_cancelled(error):
                refuse_questions([question], failure)
            self._refuse([question])
            raise
        if question is not None:
            question.answer(result)
        if self._supervisor is not None:
            self._receiver = self._actor
            self._end_turn()

    # Jobs

    def _spawn(
        self, job: Callable[..., Awaitable[object]], args: tuple[Any, ...]
    ) -> trio.CancelScope:
        scope = trio.CancelScope()
        if (supervisor := self._supervisor) is None:
            # The actor is ending, and its nursery may be closed, so the job never starts.
            for leftover in filter(inspect.iscoroutine, args):
                leftover.close()
            return scope
        if self._jobs is None:
            self._jobs = {scope}
        else:
            self._jobs.add(scope)
        supervisor._start_soon(self._run_job, supervisor, scope, job, args, name=self.name)
        return scope

    def _spawn_in_slot(self, method: Callable[..., Awaitable[object]], *args: object) -> Slot:
        """A cheaper `_spawn`, for a method of the actor.

        The slot is reused, so it must not be cancelled after the method has ended.
        """
        supervisor: Any = self._supervisor
        spare = supervisor._spare_slots
        while spare and spare[-1].cancel_called:
            spare.pop()
        slot: Slot = spare.pop() if spare else Slot()
        if self._jobs is None:
            self._jobs = {slot}
        else:
            self._jobs.add(slot)
        call: Any = (Child._run_in_slot, self, supervisor, slot, method, args)
        if (nursery := slot.nursery) is not None:
            Context().run(nursery.start_soon, *call, name=self.name)  # type: ignore[arg-type]
        else:
            supervisor._start_soon(slot.hold, call, self.name, name="slot")
        return slot

    @trio.lowlevel.enable_ki_protection
    async def _run_job(
        self,
        supervisor: Parent,
        scope: trio.CancelScope,
        job: Callable[..., Awaitable[object]],
        args: tuple[Any, ...],
    ) -> None:
        try:
            with scope:
                await job(*args)
        except BaseException as error:
            self._job_raised(error)
        finally:
            self._job_ended(supervisor, scope)

    @trio.lowlevel.enable_ki_protection
    async def _run_in_slot(
        self,
        supervisor: Parent,
        slot: Slot,
        method: Callable[..., Awaitable[object]],
        args: tuple[object, ...],
    ) -> None:
        try:
            await method(self._actor, *args)
        except BaseException as error:
            self._job_raised(error)
        finally:
            self._job_ended(supervisor, slot)
            if len(supervisor._spare_slots) < MAX_SPARE:
                supervisor._spare_slots.append(slot)
            else:
                slot.cancel()

    def _job_raised(self, error: BaseException) -> None:
        if (failure := _without_cancelled(error)) is None:
            raise error
        self._end(failure)

    def _job_ended(self, supervisor: Parent, job: trio.CancelScope | Slot) -> None:
        assert self._jobs is not None
        self._jobs.remove(job)
        if not self._jobs:
            self._jobs = None
            if self._supervisor is None:
                self._release(supervisor)
            else:
                self._actor._jobs_done()

    # Life cycle

    def _start(self, supervisor: Parent) -> None:
        self._supervisor = supervisor
        try:
            assert self._factory is not None
            actor = self._actor = self._receiver = self._factory()
            actor.mailbox = self
            actor.started()
        except BaseException as error:
            self._end(error)
        else:
            if self._receiver is actor:
                self._end_turn()

    def _end(self, error: BaseException | None) -> None:
        """Halt an actor that has failed or stopped by itself, and tell its supervisor."""
        if (supervisor := self._supervisor) is not None:
            self._halt()
            supervisor._child_ended(self, error)
        elif error is not None:
            logger.error("the actor %r failed while it was ending", self.name, exc_info=error)

    def _retire(self) -> None:
        """Remove a transient actor quickly. It must have no jobs, mail or cleanup to do."""
        assert self._supervisor is not None
        del self._supervisor.mailbox._children[self.name]  # type: ignore[union-attr]
        self._supervisor = self._actor = self._receiver = self._line = self._factory = None

    def _ask_to_stop(self) -> None:
        """Begin an orderly stop. The supervisor sees it through."""
        if self._supervisor is not None:
            try:
                stopping = self._actor.stopping()
            except BaseException as error:
                self._end(error)
                return
            if stopping is None:
                self._halt()
            else:
                self._spawn(self._stop_after, (stopping,))

    async def _stop_after(self, stopping: Awaitable[None]) -> None:
        with trio.move_on_after(self._actor.shutdown):
            await stopping
        self._halt()

    def _halt(self) -> None:
        """Deliver no more mail and cancel the jobs, here and in the whole subtree."""
        if (supervisor := self._supervisor) is None:
            return
        self._supervisor = self._receiver = self._line = None
        if self._children:
            for child in reversed(self._children.values()):
                child._halt()
        if self._jobs is None:
            self._release(supervisor)
        else:
            for job in self._jobs:
                job.cancel()

    def _release(self, supervisor: Parent) -> None:
        actor, self._actor = self._actor, None
        try:
            if actor is not None:
                actor.stopped()
        except Exception as error:
            self._end(error)
        if self in supervisor._leaving:
            supervisor._leaving.pop(self).set()

    def _take_mail(self) -> list[Any]:
        """Take out what was sent to an actor that has stopped for good."""
        mail, self._mail = list(self._mail or ()), None
        return mail

    def _close(self) -> None:
        self._factory = None
        if self._mail or self._deferred:
            self._refuse([*(self._mail or ()), *(self._deferred or ())])
            self._mail = self._deferred = None
        if self._children:
            for child in self._children.values():
                child._close()


def _without_cancelled(error: BaseException) -> BaseException | None:
    if isinstance(error, BaseExceptionGroup):
        return error.split(trio.Cancelled)[1]
    return None if isinstance(error, trio.Cancelled) else error
