"""Adding and steering tasks: what a scheduler and a client of its store both do."""

from abc import ABC
from collections.abc import Iterable
from typing import Unpack

from actors import _values as values
from actors._api.queries import checked_id
from actors._api.submitting import Calls
from actors._model.rules.add import Add, Reschedule
from actors._model.rules.control import (
    Cancel,
    Interrupt,
    Pause,
    PauseGroup,
    Resume,
    ResumeGroup,
    RunNow,
)
from actors._schedules import Schedule
from actors._tasks.options import TaskOptions
from actors._tasks.spec import Addition, TaskSpec, checked_schedule, unimported_names
from actors._tasks.task import TaskLike


class Commands(Calls, ABC):
    """With a durable store, a change is on disk when its call returns.

    A call that is cancelled while it waits for the store may still take effect.
    """

    async def _take_all(self, specs: Iterable[object], app: str | None = None) -> list[Addition]:
        if isinstance(specs, str) or not isinstance(specs, Iterable):
            raise TypeError(f"expected a list of tasks or TaskSpecs, not {specs!r}")
        listed = [
            (s.task, s.schedule, s.options) if isinstance(s, TaskSpec) else (s, None, {})
            for s in specs
        ]
        if names := {
            name for task, _, options in listed for name in unimported_names(task, options)
        }:
            await self._import(sorted(names))
        return self._intake.take_all(listed, app)

    async def add(
        self, task: TaskLike, schedule: Schedule | None = None, **options: Unpack[TaskOptions]
    ) -> str:
        """Add a task, or replace the one with its id, and return the id."""
        if names := unimported_names(task, options):
            await self._import(names)
        addition = self._intake.take(task, schedule, options)
        await self._change(Add((addition,)))
        return addition.id

    async def add_many(self, specs: Iterable[TaskSpec | TaskLike]) -> list[str]:
        """Add all of the tasks or none, and return their ids."""
        additions = await self._take_all(specs)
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
        await self._change(PauseGroup(values.name(name, "a group's name")))

    async def resume_group(self, name: str) -> None:
        """Undo `pause_group`, and lift the suspensions in the group."""
        resume = ResumeGroup(
            values.name(name, "a group's name"), await self._read(self._gateway.now)
        )
        while not await self._change(resume):
            pass

    async def run_now(self, id: str) -> str | None:
        """Add one occurrence, even if the task is paused.

        Return its key, or `None` if the task's `overlap` has skipped it.
        """
        key: str | None = await self._change(RunNow(checked_id(id)))
        return key
