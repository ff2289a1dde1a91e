"""What a run knows about itself."""

import copy
import logging
from collections.abc import Mapping, MutableMapping
from datetime import datetime
from typing import TYPE_CHECKING, Any, Unpack

from actors._model.row import Occurrence, Row
from actors._model.rules.add import check_fires
from actors._model.rules.finish import Effects
from actors._schedules import Once, Schedule
from actors._tasks.definition import TaskOptions
from actors._tasks.spec import Addition
from actors._tasks.task import TaskLike
from actors._tree.node import Node

if TYPE_CHECKING:
    from actors._api.scheduler import Scheduler

MAX_FOLLOW_UPS = 100_000


class Context:
    """Given to each attempt as `ctx`."""

    __slots__ = (
        "_data",
        "_ended",
        "_follow_ups",
        "_node",
        "_noticed",
        "_row",
        "_run",
        "_state",
        "_told",
    )

    def __init__(self, node: Node, row: Row, run: Occurrence) -> None:
        self._node, self._row, self._run = node, row, run
        self._data: Mapping[str, Any] | None = None
        self._state: dict[str, Any] | None = None
        self._follow_ups: list[Addition] | None = None
        self._told = self._noticed = self._ended = False

    def __repr__(self) -> str:
        return f"<Context of {self.task_id!r}, attempt {self.attempt}>"

    @property
    def task_id(self) -> str:
        return self._row.id

    @property
    def scheduled_for(self) -> datetime:
        """When this occurrence was due."""
        return self._run.scheduled_for

    @property
    def attempt(self) -> int:
        """The count of starts of this occurrence, from 1."""
        return self._run.attempt

    @property
    def failures(self) -> int:
        """The count of failed attempts in a row before this one, across occurrences."""
        return self._row.failures

    @property
    def key(self) -> str:
        """The same on every attempt of this occurrence, and on no other: an idempotency key."""
        due = f"{self.scheduled_for:%Y%m%dT%H%M%SZ}"
        return f"{self.task_id}@{due}.{self._row.order:x}.{self._run.number}"

    @property
    def data(self) -> Mapping[str, Any]:
        if self._data is None:
            self._data = self._node.gateway.packing.unpack(self._row.data)
        return self._data

    @property
    def state(self) -> dict[str, Any]:
        """What the last run that succeeded left here. It is saved if this one succeeds."""
        if self._state is None:
            self._state = copy.deepcopy(self._node.gateway.packing.unpack(self._row.state))
        return self._state

    @state.setter
    def state(self, state: Mapping[str, Any]) -> None:
        self._state = dict(state)

    @property
    def shared(self) -> Mapping[str, Any]:
        return self._node.settings.shared

    @property
    def scheduler(self) -> "Scheduler":
        """The scheduler; in a thread, its blocking handle, which `.blocking` names to a checker."""
        scheduler = self._node.scheduler
        return scheduler if self._node.on_loop() else scheduler.blocking  # type: ignore[return-value]

    @property
    def log(self) -> "logging.LoggerAdapter[logging.Logger]":
        """A logger whose records carry `task_id` and `attempt`."""
        extra = {"task_id": self.task_id, "attempt": self.attempt}
        return _TaskLog(logging.getLogger("actors.task"), extra)

    @property
    def stopping(self) -> bool:
        """Whether shutdown has begun."""
        return self._node.shutdown.begun

    @property
    def cancelled(self) -> bool:
        """Whether this run has been told to end. A thread cannot be made to, so it asks."""
        self._noticed = self._told
        return self._noticed

    def then(
        self, task: TaskLike, schedule: Schedule | None = None, **options: Unpack[TaskOptions]
    ) -> str:
        """Add a task together with this run's success, or not at all, and return its id.

        Without a schedule it runs once, straight away.
        """
        if self._ended:
            raise RuntimeError(f"this run of {self.task_id!r} has ended: use scheduler.add")
        follow_ups = self._follow_ups = self._follow_ups or []
        if len(follow_ups) >= MAX_FOLLOW_UPS:
            raise ValueError(f"a run can have at most {MAX_FOLLOW_UPS} follow-ups")
        addition = self._node.intake.take(task, Once() if schedule is None else schedule, options)
        check_fires(addition, self._node.clock.now())
        follow_ups.append(addition)
        return addition.id

    def _effects(self) -> Effects | None:
        if self._state is None:
            return Effects(False, None, self._follow_ups) if self._follow_ups else None
        state = self._node.gateway.packing.pack(copy.deepcopy(self._state), "state")
        return Effects(True, state, self._follow_ups or ())


class _TaskLog(logging.LoggerAdapter[logging.Logger]):
    def process(
        self, msg: object, kwargs: MutableMapping[str, Any]
    ) -> tuple[object, MutableMapping[str, Any]]:
        kwargs["extra"] = {**(self.extra or {}), **kwargs.get("extra", {})}
        return msg, kwargs
