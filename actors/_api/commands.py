"""Adding and steering tasks: what a scheduler and a client of its store both do."""

from abc import ABC
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any, Unpack

from actors import _values as values
from actors._api.bulk import BulkCommands
from actors._api.queries import checked_id, job_named
from actors._codec.schedule import SIMPLE
from actors._codec.typed import dump_message
from actors._engine.adding import Add, Start, start_ahead
from actors._engine.editing import Copy, DataEdit, Edit, Reschedule, Reset
from actors._engine.firing import timetable_of
from actors._engine.mail import ClearMail, Post
from actors._engine.steering import (
    Backfill,
    CancelWithCalls,
    Interrupt,
    Pause,
    PauseAll,
    PauseGroup,
    Resume,
    ResumeGroup,
    RetryNow,
    RunNow,
)
from actors._engine.views import TaskView
from actors._model.times import micros, span
from actors._schedules import After, OnDemand, OnMail, Schedule
from actors._schedules.built_in import is_built_in
from actors._schedules.search import following
from actors._tasks.code import ANY_CODE
from actors._tasks.context import Letter
from actors._tasks.options import Edits, TaskOptions
from actors._tasks.spec import Addition, TaskSpec, checked_data, checked_schedule, unimported_names
from actors._tasks.task import TaskLike
from actors._values import TICK, Duration, Instant

MAX_BACKFILL = 10_000


class Commands(BulkCommands, ABC):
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
        await self._find_starts(additions := self._intake.take_all(listed, app))
        return additions

    async def _find_starts(self, additions: Iterable[Addition]) -> None:
        for addition in additions:
            if type(addition.schedule) not in SIMPLE:
                addition.start = await self._start_of(addition.schedule, addition.id)

    async def _start_of(self, schedule: Schedule | None, task_id: str) -> Start | Exception | None:
        """A user's own schedule may be slow, so it is asked before the transaction."""
        if schedule is None or is_built_in(schedule):
            return None
        return await self._run(lambda: start_ahead(schedule, task_id, self._store.now()))

    async def add(
        self, task: TaskLike, schedule: Schedule | None = None, **options: Unpack[TaskOptions]
    ) -> str:
        """Add a task, or replace the one with its id, and return the id."""
        if names := unimported_names(task, options):
            await self._import(names)
        addition = self._intake.take(task, schedule, options)
        await self._find_starts([addition])
        await self._send(Add((addition,)))
        return addition.id

    async def add_many(self, specs: Iterable[TaskSpec | TaskLike]) -> list[str]:
        """Add all of the tasks or none, and return their ids."""
        additions = await self._take_all(specs)
        await self._send(Add(additions))
        return [addition.id for addition in additions]

    async def reschedule(self, id: str, schedule: Schedule) -> None:
        """Change a task's schedule and nothing else."""
        self._store.packing.check(None, checked_schedule(schedule))
        await self._change(Reschedule(checked_id(id), schedule, await self._start_of(schedule, id)))

    async def edit(
        self, id: str, schedule: Schedule | None = None, **options: Unpack[Edits]
    ) -> None:
        """Change only what is named, from the next job on. `None` clears an option.

        On a declared task this outlasts restarts, until `reset`, or until the declaration itself
        changes that option.
        """
        edits = await self._take_edits(id, schedule, options)
        await self._change(Edit(id, schedule, *edits, await self._start_of(schedule, id)))

    async def add_like(
        self, like: str, id: str, schedule: Schedule | None = None, **options: Unpack[Edits]
    ) -> bool:
        """Add a copy of the task `like`, with these edits. Return `False` if the id is taken."""
        edits = await self._take_edits(like, schedule, options)
        return bool(await self._change(Copy(like, schedule, *edits, new_id=values.name(id, "id"))))

    async def _take_edits(
        self, id: str, schedule: Schedule | None, options: Edits
    ) -> tuple[dict[str, Any], DataEdit | None]:
        values.refuse_unknown(options, Edits.__annotations__, "edit")
        if names := unimported_names(None, options):
            await self._import(names)
        code = (await self._view(checked_id(id))).definition.code
        return self._intake.take_edits(code, schedule, options)

    async def reset(self, id: str) -> None:
        """Undo the edits of a declared task."""
        await self._change(Reset(checked_id(id)))

    async def cancel(self, id: str) -> bool:
        """Remove a task and cancel its current run. Return whether there was such a task.

        An addressed actor goes with its state and its waiting calls.
        """
        while (found := await self._change(CancelWithCalls(checked_id(id)))) is None:
            pass
        return bool(found)

    async def interrupt(
        self, id: str, key: str | None = None, *, attempt: int | None = None
    ) -> bool:
        """End a task's current job, and keep the task. Return whether there was such a job.

        With a `key` it is that job, even one that was given up, and with `attempt` only that run.
        """
        attempt = None if attempt is None else values.integer(attempt, "attempt", 1)
        return bool(await self._change(Interrupt(checked_id(id), job_named(id, key), attempt)))

    async def pause(self, id: str) -> None:
        """Hold a task. A run goes on, repeating jobs are dropped, and a one-shot waits."""
        await self._change(Pause(checked_id(id)))

    async def resume(self, id: str) -> None:
        """Let a paused or suspended task run again, unless its group is paused."""
        await self._change(Resume(checked_id(id)))

    async def pause_group(self, name: str) -> None:
        """Hold the tasks of a group, also those that are added later."""
        await self._change(PauseGroup(values.name(name, "a group's name")))

    async def _pause_for(
        self, duration: Duration | None, id: str | None, group: str | None
    ) -> list[str]:
        """Pause a task, a group or else all groups, perhaps only for a while. Return the groups."""
        lasting = None if duration is None else span(values.duration(duration, "--for"))
        if id is not None:
            await self._change(Pause(checked_id(id), lasting))
            return []
        if group is None:
            return list(await self._change(PauseAll(lasting)))
        await self._change(PauseGroup(values.name(group, "a group's name"), lasting))
        return [group]

    async def resume_group(self, name: str) -> None:
        """Undo `pause_group`, and lift the suspensions in the group."""
        resume = ResumeGroup(values.name(name, "a group's name"))
        while not await self._change(resume):
            pass

    async def run_now(
        self, id: str, scheduled_for: Instant | None = None, data: Mapping[str, Any] | None = None
    ) -> str | None:
        """Add one job, even if the task is paused.

        It may stand for another time, and have `data` laid over the task's own. Return its key, or
        `None` if the task's `overlap` has skipped it.
        """
        due = (
            None
            if scheduled_for is None
            else micros(values.instant(scheduled_for, "scheduled_for"))
        )
        over = None if data is None else self._store.packing.pack_data(checked_data(data), ANY_CODE)
        change = RunNow(checked_id(id), due, over, self._intake.carry.capture())
        key: str | None = await self._send(change)
        return key

    async def backfill(self, id: str, start: Instant, end: Instant) -> list[str]:
        """Add a job for each time of the task's schedule from `start` to `end`, inclusive.

        They run oldest first, and none is skipped. Return their keys.
        """
        times = list(map(micros, await self.times_between(id, start, end)))
        keys: list[str] = await self._change(Backfill(id, times))
        return keys

    async def times_between(self, id: str, start: Instant, end: Instant) -> list[datetime]:
        """The times for which `backfill` would add jobs."""
        first, last = values.instant(start, "start"), values.instant(end, "end")
        if last < first:
            raise ValueError(f"end ({last.isoformat()}) is before start ({first.isoformat()})")
        task = await self._view(checked_id(id))
        return await self._run(lambda: _times_between(task, first, last))

    async def retry_now(self, id: str, key: str | None = None) -> bool:
        """Start a retrying job's next attempt, or one more of the last if it was given up.

        With a `key`, it is that job and no other. Return whether there was such a job.
        """
        return bool(await self._change(RetryNow(checked_id(id), job_named(id, key))))

    async def post(
        self, id: str, message: object, topic: str | None = None, key: str | None = None
    ) -> bool:
        """Put a message in the task's stored mailbox, for `ctx.inbox` or `ctx.receive`.

        Return whether it was taken, which it is not if the task has seen its `key` within `keep`.
        """
        letter = Letter.of(checked_id(id), dump_message(message), topic, key)
        return bool(await self._change(Post(id, letter)))

    async def clear_mail(
        self, id: str, count: int | None = None, *, number: int | None = None
    ) -> int:
        """Drop the waiting letters, the oldest `count`, or that `number`. Return how many.

        Those of a job that has started stay.
        """
        count = None if count is None else values.integer(count, "count", 0)
        number = None if number is None else values.integer(number, "number", 1)
        return int(await self._change(ClearMail(checked_id(id), count, number)))


def _times_between(task: TaskView, first: datetime, last: datetime) -> list[datetime]:
    if isinstance(task.schedule, After | OnDemand | OnMail):
        raise ValueError(
            f"{task.row.id!r} has no times of its own, since it runs {task.schedule}: "
            "backfill the task at the start of its pipeline, or use run_now"
        )
    times, timetable = list[datetime](), timetable_of(task.row, task.schedule)._undelayed()
    while (due := following(timetable, times[-1] if times else first - TICK)) and due <= last:
        if len(times) == MAX_BACKFILL:
            raise ValueError(
                f"a backfill can have at most {MAX_BACKFILL} times: take a shorter span"
            )
        times.append(due)
    return times
