"""Where a task's instance lives from run to run, and is handed its mail in between."""

import functools
from typing import Protocol

from actors._engine.runs import Run
from actors._node.mail import MailOwner, Reader, Recipient, refuse_waiting, unreachable
from actors._node.messages import Letter, TaskState
from actors._node.node import Node
from actors._run.instance import Instance
from actors._run.stored_values import StoredValues
from actors._tasks.policies import Overlap
from actors._tasks.task import Task


class _Owner(MailOwner, Protocol):
    def instance_failed(self, instance: Instance, error: BaseException) -> None: ...


class InstanceHolder:
    """The part of a task's actor that keeps its instance. Tasks that are functions need none."""

    __slots__ = ("_actor", "_closing", "_node", "_reader", "instance")

    def __init__(self, node: Node, actor: _Owner) -> None:
        self._node = node
        self._actor = actor
        self.instance: Instance | None = None
        self._closing: Instance | None = None  # The next instance waits until this one has closed.
        self._reader: Reader | None = None

    @property
    def has_mail(self) -> bool:
        reading = self._reader is not None and self._reader.active
        return reading or self._actor.mailbox.has_deferred

    @property
    def is_open(self) -> bool:
        """Whether a lifespan has yet to close."""
        return bool(self._closing or (self.instance and self.instance.is_open))

    @property
    def is_in_use(self) -> bool:
        return bool(self._closing or self.instance)

    @property
    def blocks_runs(self) -> bool:
        return bool(self._closing) or (self.has_mail and not self._mail_reader.gives_way)

    @property
    def _mail_reader(self) -> Reader:
        self._reader = self._reader or Reader(self._node, self._actor)
        return self._reader

    def follow(self, task: TaskState | None) -> None:
        """Drop the instance, and refuse waiting mail, if the task can no longer use them."""
        if self.instance and not (task and not task.removed and self.instance.fits(task)):
            self.drop_instance()
        mailbox = self._actor.mailbox
        if self.has_mail and (error := unreachable(mailbox.name, task)):
            refuse_waiting(mailbox, error)
            self._mail_reader.cancel()

    # The instance

    def instance_for_run(self, run: Run) -> Instance:
        if self._reader is not None:
            self._reader.run_began()
        options, latest = run.definition.options, self._actor.task
        new = Instance(self._node.host, run.subject)
        if options.fresh or (options.overlap is Overlap.ALLOW and run.actor is None):
            return new
        if not (latest and new.fits(latest)):
            return new  # The job has the data of an earlier `add`.
        self.instance = self.instance or new
        return self.instance

    async def ready_to_run(self, instance: Instance, values: StoredValues | None) -> Task:
        """Wait for the current letter and the previous lifespan to end, and return the task.

        A claim that was already under way can start a run before they have.
        """
        if self._reader is not None:
            await self._reader.wait_for_current_letter()
        if self._closing is not None and self._closing is not instance:
            await self._closing.wait_until_closed()
        return await self._ready(instance, values)

    def drop_instance(self) -> None:
        if (instance := self.instance) is not None:
            self.instance = None
            instance.drop()
            if instance.is_open:
                self._closing = instance

    async def close(self) -> None:
        self.drop_instance()
        if self._closing is not None:
            await self._closing.wait_until_closed()

    async def _ready(self, instance: Instance, values: StoredValues | None) -> Task:
        return await instance.ready(self._actor.spawn, self._lifespan_closed, values)

    def _lifespan_closed(self, instance: Instance, error: BaseException | None) -> None:
        if instance is self._closing:
            self._closing = None
        elif instance is self.instance:
            self.instance = None
        if error is not None and instance.is_in_use:
            self._actor.instance_failed(instance, error)
            if self._reader is not None:
                self._reader.fail(instance, error)
        self._actor.reconcile_if_running()

    # Users' mail

    def accept(self, letter: Letter) -> None:
        self._mail_reader.note_if_due()
        self._actor.mailbox.deferred.append(letter)

    def read_mail(self) -> None:
        if (
            self._actor.mailbox.has_deferred
            and not self._closing
            and self._actor.task_between_runs()
        ):
            self._mail_reader.start(self._recipient)

    def _recipient(self) -> Recipient | None:
        if self._closing or (task := self._actor.task_between_runs()) is None:
            return None
        self.instance = self.instance or Instance(self._node.host, task)
        return self.instance, functools.partial(self._ready, self.instance)
