"""Adding and steering tasks: what a scheduler and a client of its store both do."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any, Unpack

from actors import _values as values
from actors._api.queries import checked_id
from actors._api.waiting import Waiting
from actors._model.rules.add import Add, Reschedule
from actors._model.rules.control import Cancel, Interrupt, Pause, Resume, RunNow, SetGroupPaused
from actors._model.transaction import Change
from actors._schedules import Schedule
from actors._tasks.definition import TaskOptions
from actors._tasks.spec import Intake, TaskSpec, checked_schedule
from actors._tasks.task import TaskLike


class Commands(Waiting, ABC):
    """With a durable store, a change is on disk when its call returns.

    A call that is cancelled while it waits for the store may still take effect.
    """

    _intake: Intake

    @abstractmethod
    async def _change(self, change: Change) -> Any: ...

    async def add(
        self, task: TaskLike, schedule: Schedule | None = None, **options: Unpack[TaskOptions]
    ) -> str:
        """Add a task, or replace the one with its id, and return the id."""
        addition = self._intake.take(task, schedule, options)
        await self._change(Add((addition,)))
        return addition.id

    async def add_many(self, specs: Iterable[TaskSpec | TaskLike]) -> list[str]:
        """Add all of the tasks or none, and return their ids."""
        additions = self._intake.take_all(specs)
        await self._change(Add(additions))
        return [addition.id for addition in additions]

    async def reschedule(self, id: str, schedule: Schedule) -> None:
        """Change a task's schedule and nothing else."""
        self._gateway.packing.check(None, checked_schedule(schedule))
        await self._change(Reschedule(checked_id(id), schedule))

    async def cancel(self, id: str) -> bool:
        """Remove a task and cancel its current run. Return whether there was such a task."""
        return bool(await self._change(Cancel(checked_id(id))))

    async def interrupt(self, id: str) -> None:
        """End a task's current occurrence, and keep the task."""
        await self._change(Interrupt(checked_id(id)))

    async def pause(self, id: str) -> None:
        """Hold a task. A run goes on, repeating occurrences are dropped, and a one-shot waits."""
        await self._change(Pause(checked_id(id)))

    async def resume(self, id: str) -> None:
        """Let a paused or suspended task run again, unless its group is paused."""
        await self._change(Resume(checked_id(id)))

    async def pause_group(self, name: str) -> None:
        """Hold the tasks of a group, also those that are added later."""
        await self._change(SetGroupPaused(values.name(name, "a group's name"), True))

    async def resume_group(self, name: str) -> None:
        """Undo `pause_group`, and lift the suspensions in the group."""
        await self._change(SetGroupPaused(values.name(name, "a group's name"), False))

    async def run_now(self, id: str) -> None:
        """Add one occurrence, under the task's `overlap`, even if it is paused."""
        await self._change(RunNow(checked_id(id)))
