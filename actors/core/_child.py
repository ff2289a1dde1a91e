"""A place in the tree: one mailbox, and the actors that serve it one after another."""

import inspect
from collections.abc import Awaitable, Callable, Mapping
from contextvars import Context
from enum import StrEnum
from typing import TYPE_CHECKING, Any, TypeVar

import trio

from actors._values import choice
from actors.core._actor import Actor
from actors.core._mailbox import Mailbox, Question, refuse_questions
from actors.core._slot import MAX_SPARE, Slot, logger

if TYPE_CHECKING:
    from actors.core._supervisor import Supervisor

M = TypeVar("M")


class Restart(StrEnum):
    """When a child that ends is started again."""

    PERMANENT = "permanent"  # always
    TRANSIENT = "transient"  # after a failure
    TEMPORARY = "temporary"  # never


class Child(Mailbox[M]):
    """The address of an actor that `factory` makes, and makes again after a failure.

    Mail can be sent before it has a supervisor, and waits through every restart.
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
        self._actor: Any = None  # from its start until its last job has ended
        self._receiver: Any = None  # the actor, whenever it can take a message
        self._supervisor: Supervisor | None = None  # while it runs
        self._jobs: set[trio.CancelScope | Slot] | None = None
        self._children: dict[str, Child[Any]] | None = None

    def __repr__(self) -> str:
        return f"<Child {self.name!r}>"

    @property
    def closed(self) -> bool:
        return self._factory is None

    @property
    def running(self) -> bool:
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
        if actor is None or not mail:  # it was lined up before a restart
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
            # It is on its way out, and its nursery may be closed. Nothing is left to start.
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
        """A cheaper `_spawn`, for a method of the actor. Do not cancel it once it has ended."""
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
        supervisor: "Supervisor",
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
        supervisor: "Supervisor",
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

    def _job_ended(self, supervisor: "Supervisor", job: trio.CancelScope | Slot) -> None:
        assert self._jobs is not None
        self._jobs.remove(job)
        if not self._jobs:
            self._jobs = None
            if self._supervisor is None:
                self._release(supervisor)
            else:
                self._actor._jobs_done()

    # Life cycle

    def _start(self, supervisor: "Supervisor") -> None:
        self._supervisor = supervisor
        try:
            actor = self._actor = self._receiver = self._factory()  # type: ignore[misc]  # not closed
            actor.mailbox = self
            actor.started()
        except BaseException as error:
            self._end(error)
        else:
            if self._receiver is actor:
                self._end_turn()

    def _end(self, error: BaseException | None) -> None:
        """The actor has failed, or stopped by itself."""
        if (supervisor := self._supervisor) is not None:
            self._halt()
            supervisor._child_ended(self, error)
        elif error is not None:
            logger.error("the actor %r failed while it was ending", self.name, exc_info=error)

    def _retire(self) -> None:
        """The quick end of a transient actor that has no jobs, no mail and nothing to clean up."""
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

    def _release(self, supervisor: "Supervisor") -> None:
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
