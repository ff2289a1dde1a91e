"""Where a task's instance lives from run to run, and is handed its mail in between."""

import functools
from typing import TYPE_CHECKING

from actors._model.enums import Overlap
from actors._model.row import Row
from actors._run.instance import Instance
from actors._tasks.task import Task
from actors._tree.mail import Addressee, Reader, refuse_waiting, unreachable
from actors._tree.node import Node

if TYPE_CHECKING:
    from actors._tree.task import TaskActor


class InstanceHolder:
    """A part of the task's actor. One whose task is a function has none."""

    __slots__ = ("_actor", "_closing", "_node", "_reader", "instance")

    def __init__(self, node: Node, actor: "TaskActor") -> None:
        self._node = node
        self._actor = actor
        self.instance: Instance | None = None
        self._closing: Instance | None = None  # its successor waits for it
        self._reader: Reader | None = None

    @property
    def has_mail(self) -> bool:
        reading = self._reader is not None and self._reader.active
        return reading or self._actor.mailbox.has_deferred

    @property
    def is_open(self) -> bool:
        """Whether a lifespan has yet to close."""
        return bool(self._closing or (self.instance and self.instance.is_open))

    def follow(self, row: Row | None) -> None:
        """Let go of an instance, and of mail, that the row no longer has a use for."""
        if self.instance and not (row and not row.removed and self.instance.fits(row)):
            self.drop_instance()
        mailbox = self._actor.mailbox
        if self.has_mail and (error := unreachable(mailbox.name, row)):
            refuse_waiting(mailbox, error)
            if self._reader is not None:
                self._reader.cancel()

    # Runs

    def lets_run(self, *, requested: bool) -> bool:
        if self._closing:
            return False
        return self._reader is None or self._reader.lets_run(requested=requested)

    def make_way(self) -> bool:
        """A token has come: whether a letter is in hand, so that it cannot be used yet."""
        return self._reader is not None and self._reader.make_way()

    def instance_for_run(self, row: Row) -> Instance:
        if self._reader is not None:
            self._reader.run_began()
        options = row.definition.options
        if options.fresh or options.overlap is Overlap.ALLOW:
            return Instance(self._node, row)
        return self._lasting_instance(row)

    # The instance

    async def ready(self, instance: Instance) -> Task:
        return await instance.ready(self._actor.spawn, self._lifespan_closed)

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

    def _lasting_instance(self, row: Row) -> Instance:
        self.instance = self.instance or Instance(self._node, row)
        return self.instance

    def _lifespan_closed(self, instance: Instance, error: BaseException | None) -> None:
        if instance is self._closing:
            self._closing = None
        elif instance is self.instance:
            self.instance = None
        if error is not None:
            self._actor.fail_runs_on(instance, error)
        self._actor.look_again()

    # Users' mail

    def read_mail(self) -> None:
        actor = self._actor
        if actor.mailbox.has_deferred:
            self._reader = self._reader or Reader(self._node, actor.mailbox)
            if not self._closing and actor.row_at_rest():
                self._reader.start(actor, self._addressee, actor.look_again)

    def _addressee(self) -> Addressee | None:
        if self._closing or (row := self._actor.row_at_rest()) is None:
            return None
        instance = self._lasting_instance(row)
        return instance, functools.partial(self.ready, instance)
