"""Adding, steering and waiting for tasks: what a scheduler and a client both do."""

import contextlib
from abc import abstractmethod
from collections.abc import Awaitable, Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from datetime import datetime
from typing import Any, TypeAlias, Unpack

from actors import _values as values
from actors._api.filters import Filters, checked_filters
from actors._api.queries import Queries, checked_id, job_named
from actors._api.submitting import Handle, Submits, Submitter
from actors._api.waiting import Waiter, Watch
from actors._codec.schedule import SIMPLE
from actors._codec.typed import dump_message, load_result
from actors._db.session import Session
from actors._engine import bulk
from actors._engine.adding import Add, Start, Submit, start_ahead
from actors._engine.editing import Copy, DataEdit, Edit, Reschedule, Reset
from actors._engine.firing import timetable_of
from actors._engine.history import Endings
from actors._engine.intake import Intake
from actors._engine.mail import ClearMail, Post
from actors._engine.queries import TaskFilter, TaskQueries, any_filter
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
from actors._engine.transaction import Change
from actors._engine.views import TaskView
from actors._model.reports import RunRecord
from actors._model.times import micros, span
from actors._run import tracing
from actors._schedules import After, Once, OnDemand, OnMail, Schedule
from actors._schedules.built_in import is_built_in
from actors._schedules.search import following
from actors._tasks.calls import bind
from actors._tasks.code import ANY_CODE, code_of
from actors._tasks.context import Letter
from actors._tasks.keys import JobId, parse_key
from actors._tasks.options import Edits, TaskOptions
from actors._tasks.spec import Addition, TaskSpec, checked_data, checked_schedule, unimported_names
from actors._tasks.task import TaskLike
from actors._values import TICK, Duration, Instant

MAX_BACKFILL = 10_000

OnProgress: TypeAlias = Callable[[int, int], object]
Listing: TypeAlias = Callable[[TaskQueries, TaskFilter], list[JobId]]

NOW = Once()


class Commands(Queries, Submits):
    """The methods that change the store, or wait for a job.

    With a durable store, a change is on disk when its call returns. A call that is cancelled while
    it waits for the store may still take effect.
    """

    _intake: Intake

    @abstractmethod
    async def _change(self, change: Change) -> Any:
        """Commit a change, and return its result or raise its error."""

    @abstractmethod
    def _watching(self, task_id: str, timeout: float | None) -> AbstractContextManager[Watch]:
        """Watch a task for jobs that end."""

    def _send(self, change: Add | RunNow) -> Awaitable[Any]:
        """Make a change whose runs belong to the caller's trace."""
        if tracing.tracer is None:
            return self._change(change)
        return tracing.tracer.send(change, self._change)

    def _endings_of(self, task_id: str) -> Endings:
        """Where this process's node leaves the task's last runs for a handle to find."""
        return Endings()

    async def _import(self, names: list[str]) -> None:
        """Import tasks by name in advance, if importing them in place would block a loop."""

    # Adding

    async def add(
        self, task: TaskLike, schedule: Schedule | None = None, **options: Unpack[TaskOptions]
    ) -> str:
        """Add a task, and return its id. By default it replaces a task with the same id.

        `task` is a function, a `Task` class, a `Command` or an import name. The schedule and the
        options that are given here override the task's own.
        """
        if names := unimported_names(task, options):
            await self._import(names)
        addition = self._intake.take(task, schedule, options)
        await self._find_starts([addition])
        await self._send(Add((addition,)))
        return addition.id

    async def add_many(self, specs: Iterable[TaskSpec | TaskLike]) -> list[str]:
        """Add all of the tasks in one transaction, or else none. Return their ids."""
        additions = await self._take_all(specs)
        await self._send(Add(additions))
        return [addition.id for addition in additions]

    async def _take_all(self, specs: Iterable[object], app: str | None = None) -> list[Addition]:
        """Check a list of tasks, and turn each into an `Addition`."""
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
        """Find when a user's own schedule first fires. It may be slow, so no lock is held yet."""
        if schedule is None or is_built_in(schedule):
            return None
        return await self._run(lambda: start_ahead(schedule, task_id, self._store.now()))

    def using(self, schedule: Schedule | None = None, **options: Unpack[TaskOptions]) -> Submitter:
        """Return an object whose `submit` applies a one-shot schedule and the options of `add`.

        For example: `await scheduler.using(Once(after="1h"), priority=5).submit(send, to)`.
        """
        return Submitter(self, Once() if schedule is None else schedule, options)

    def _submit(
        self, function: Any, args: Sequence[object], kwargs: Mapping[str, object]
    ) -> Awaitable[Handle[Any]]:
        return self._submit_with(NOW, {}, function, args, kwargs)

    async def _submit_with(
        self,
        schedule: Schedule,
        given: TaskOptions,
        function: Any,
        args: Sequence[object],
        kwargs: Mapping[str, object],
    ) -> Handle[Any]:
        if names := unimported_names(function, given):
            await self._import(names)
        code = code_of(function, imports=self._intake.imports)
        data = bind(code, args, {**(given.get("data") or {}), **kwargs})
        options: TaskOptions = {"keep_result": True, **given, "data": data}
        addition = self._intake.take(function, schedule, options, submitted=True)
        addition.moves = True  # This is a new call, even if an earlier one was for the same time.
        endings = self._endings_of(addition.id)
        which, added = await self._send(Submit((addition,)))
        return Handle(self, which, added, code, endings, addition.actor)

    # Editing

    async def reschedule(self, id: str, schedule: Schedule) -> None:
        """Change a task's schedule and nothing else."""
        self._store.packing.check(None, checked_schedule(schedule))
        await self._change(Reschedule(checked_id(id), schedule, await self._start_of(schedule, id)))

    async def edit(
        self, id: str, schedule: Schedule | None = None, **options: Unpack[Edits]
    ) -> None:
        """Change only the given schedule and options, from the next job on.

        `None` clears an option. On a declared task, an edit outlasts restarts until `reset` is
        called, or until the declaration itself changes that option.
        """
        edits = await self._take_edits(id, schedule, options)
        await self._change(Edit(id, schedule, *edits, await self._start_of(schedule, id)))

    async def add_like(
        self, like: str, id: str, schedule: Schedule | None = None, **options: Unpack[Edits]
    ) -> bool:
        """Copy the task `like` to `id`, with these edits. Return `False` if that id is taken."""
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

    # Steering

    async def cancel(self, id: str) -> bool:
        """Remove a task and cancel its current run. Return whether there was such a task.

        Removing an addressed actor also removes its state and its waiting calls.
        """
        # The change returns `None` while an actor has more calls to remove.
        while (found := await self._change(CancelWithCalls(checked_id(id)))) is None:
            pass
        return bool(found)

    async def interrupt(
        self, id: str, key: str | None = None, *, attempt: int | None = None
    ) -> bool:
        """End a task's current job, but keep the task. Return whether there was such a job.

        A `key` names the job to end, which may be one that was given up. With `attempt`, the job is
        ended only during that attempt.
        """
        attempt = None if attempt is None else values.integer(attempt, "attempt", 1)
        return bool(await self._change(Interrupt(checked_id(id), job_named(id, key), attempt)))

    async def pause(self, id: str) -> None:
        """Start no more runs of a task until `resume`.

        A run that is under way goes on. The jobs of a repeating task that fall due during the pause
        are dropped, and a one-shot waits.
        """
        await self._change(Pause(checked_id(id)))

    async def resume(self, id: str) -> None:
        """Let a paused or suspended task run again, unless its group is paused."""
        await self._change(Resume(checked_id(id)))

    async def pause_group(self, name: str) -> None:
        """Pause all tasks of a group, including those that are added later."""
        await self._change(PauseGroup(values.name(name, "a group's name")))

    async def _pause_for(
        self, duration: Duration | None, id: str | None, group: str | None
    ) -> list[str]:
        """Pause a task, a group or all groups, for `duration` if given. Return the groups."""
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
        # Each change resumes one batch of tasks, and the last lifts the pause.
        while not await self._change(resume):
            pass

    async def run_now(
        self, id: str, scheduled_for: Instant | None = None, data: Mapping[str, Any] | None = None
    ) -> str | None:
        """Add one extra job that is due now, even if the task is paused.

        `scheduled_for` is the time that the job stands for, and `data` is laid over the task's own.
        Return the job's key, or `None` if the task's `overlap` has skipped it.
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

        The jobs run oldest first, and none is skipped. Return their keys.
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
        """Start a retrying job's next attempt now, or try the last job again if it was given up.

        A `key` names the job to retry. Return whether there was such a job.
        """
        return bool(await self._change(RetryNow(checked_id(id), job_named(id, key))))

    async def retry_all(
        self,
        *,
        dry_run: bool = False,
        on_progress: OnProgress | None = None,
        **filters: Unpack[Filters],
    ) -> int:
        """Give each failed or retrying job of the matching tasks another attempt, now.

        Return how many jobs were retried or, with `dry_run`, would be. The work is done in short
        transactions, and `on_progress(done, total)` is called after each. A call that was cut off
        can be repeated.
        """
        wanted = _bulk_filter(filters)
        return await self._for_all(bulk.to_retry, bulk.RetryBatch, wanted, dry_run, on_progress)

    async def cancel_all(
        self,
        *,
        dry_run: bool = False,
        on_progress: OnProgress | None = None,
        **filters: Unpack[Filters],
    ) -> int:
        """Remove the matching one-shots, and end the unfinished jobs of the other matching tasks.

        The result, `dry_run` and `on_progress` are as for `retry_all`. With the filter `root`,
        tasks that join the family during the call are cancelled too.
        """
        wanted = _bulk_filter(filters)
        count = await self._for_all(bulk.to_cancel, bulk.CancelBatch, wanted, dry_run, on_progress)
        if wanted.root is not None and not dry_run:
            lacking = list(await self._read(self._lacking))
            rest = bulk.CancelNewcomers((), wanted, lacking)
            while more := await self._change(rest):
                count += more
        return count

    async def _for_all(
        self,
        listing: Listing,
        change: type[bulk.BulkChange],
        wanted: TaskFilter,
        dry_run: bool,
        on_progress: OnProgress | None,
    ) -> int:
        def query(session: Session) -> tuple[list[JobId], Collection[str]]:
            queries = self._queries(session)
            return listing(queries, wanted), queries.lacking

        jobs, lacking = await self._read(query)
        if dry_run:
            return len(jobs)
        count = 0
        for start in range(0, len(jobs), bulk.BATCH):
            batch = jobs[start : start + bulk.BATCH]
            count += await self._change(change(batch, wanted, lacking))
            if on_progress is not None:
                on_progress(start + len(batch), len(jobs))
        return count

    # Mail

    async def post(
        self, id: str, message: object, topic: str | None = None, key: str | None = None
    ) -> bool:
        """Put a message in the task's stored mailbox, for `ctx.inbox` or `ctx.receive`.

        Return `False`, and drop the message, if the task has seen the same `key` within `keep`.
        """
        letter = Letter.of(checked_id(id), dump_message(message), topic, key)
        return bool(await self._change(Post(id, letter)))

    async def clear_mail(
        self, id: str, count: int | None = None, *, number: int | None = None
    ) -> int:
        """Drop the waiting letters: all, the oldest `count`, or the one with that `number`.

        Return how many were dropped. The letters of a job that has started are kept.
        """
        count = None if count is None else values.integer(count, "count", 0)
        number = None if number is None else values.integer(number, "number", 1)
        return int(await self._change(ClearMail(checked_id(id), count, number)))

    # Waiting

    async def wait(
        self, id: str, key: str | None = None, timeout: Duration | None = None
    ) -> RunRecord:
        """Wait for a job to end, retries included, and return its last run, even a failed one.

        Without a `key`, the job is the current or the next one, or the last if the task has
        finished. Raises `UnknownTask` if the task is removed before it runs again. After `timeout`
        this raises `TimeoutError`, and the job goes on.
        """
        with self._waiter(id, timeout) as waiter:
            if key is None:
                return await waiter.end_of_next_job(id)
            return await waiter.end_of(parse_key(id, key))

    async def result(self, id: str, key: str | None = None, timeout: Duration | None = None) -> Any:
        """Wait for a job, by default a one-shot's own, and return its result as plain values.

        The task needs `keep_result`. Raises `TaskFailed` if the job was given up or cancelled.
        After `timeout` this raises `TimeoutError`, and the job goes on.
        """
        with self._waiter(id, timeout) as waiter:
            which = await waiter.own_job(id) if key is None else parse_key(id, key)
            return load_result(await waiter.result_of(which, Endings()))

    @contextlib.contextmanager
    def _waiter(self, task_id: str, timeout: Duration | None) -> Iterator[Waiter]:
        span = None if timeout is None else values.duration(timeout, "timeout", zero=True)
        seconds = None if span is None else span.total_seconds()
        try:
            with self._watching(checked_id(task_id), seconds) as watch:
                yield Waiter(self, watch)
        except TimeoutError as error:
            # A watch raises a bare TimeoutError, so one with a message has another cause.
            if error.args:
                raise
            raise TimeoutError(f"{task_id!r} has not ended within {seconds:g} s") from None


def _bulk_filter(filters: Filters) -> TaskFilter:
    for name, value in filters.items():
        if isinstance(value, str) and not value.strip():  # As from a script's unset variable.
            raise ValueError(f"{name} is empty, and so would match every task: leave it out")
    if not any_filter(wanted := checked_filters(filters)):
        raise ValueError("a change to many jobs needs at least one filter, such as task=")
    return wanted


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
