"""What a run knows about itself."""

import copy
import logging
from collections.abc import Callable, Mapping, MutableMapping, Sequence
from datetime import datetime
from typing import (
    TYPE_CHECKING,
    Any,
    Concatenate,
    NamedTuple,
    NoReturn,
    ParamSpec,
    Protocol,
    Unpack,
    overload,
)

from msgspec import Struct

from actors._schedules import Once, Schedule
from actors._tasks.durable import BlockingContext, ByName, DurableCalls, checked_topic
from actors._tasks.keys import key_of
from actors._tasks.options import TaskOptions
from actors._tasks.packing import Packed, Packing
from actors._tasks.spec import Addition
from actors._tasks.task import TaskLike
from actors._values import name

if TYPE_CHECKING:
    import actors  # by its public name, since the scheduler is built on this module

MAX_FOLLOW_UPS = 100_000
MAX_LETTERS = 100_000
MAX_AMOUNT = 10**18

P = ParamSpec("P")

_ONE_WAY_TO_READ = "a run takes its letters by ctx.inbox or by ctx.receive(), and not by both"
_SKIPPED_BY_REPLAYS = "a replay skips a step, and would lose its {}: make that in the task's body"


class ContextHost(Protocol):
    """What a context needs of the scheduler, or of the task's own process."""

    packing: Packing
    shared: Mapping[str, Any]

    @property
    def stopping(self) -> bool: ...

    def scheduler(self) -> Any: ...

    def follow_up(self, task: TaskLike, schedule: Schedule, options: TaskOptions) -> Addition: ...

    def dump_message(self, message: object) -> str: ...

    def load_value(self, text: str) -> Any: ...

    def watch_progress(self, ctx: "Context") -> None:
        """Begin to pass on what `ctx` reports. Any thread may call it."""


class Runner(Protocol):
    """What makes the durable calls of a context."""

    def call(self, name: str, *arguments: object, blocking: bool) -> Any: ...

    def undo(self, *arguments: Any) -> None: ...


class Letter(NamedTuple):
    task_id: str
    body: str  # The message as JSON.
    topic: str
    key: str | None

    @classmethod
    def of(cls, task_id: str, body: str, topic: str | None, key: str | None) -> "Letter":
        return cls(task_id, body, checked_topic(topic), None if key is None else name(key, "key"))


class Inputs(Struct, frozen=True):
    """The results of earlier tasks and the mail, as JSON. They are read when a run is claimed."""

    results: Mapping[str, str | None] = {}
    inbox: Sequence[str] = ()


NO_INPUTS = Inputs()


class Job(Struct, frozen=True):
    """What one attempt is told of its task and its job."""

    task_id: str
    scheduled_for: datetime
    attempt: int
    added: int  # of the task
    number: int  # of the job
    failures: int
    data: Packed
    state: Packed
    inputs: Inputs = NO_INPUTS
    last_attempt: bool = True


class Context(DurableCalls):
    """Given to each attempt as `ctx`."""

    __slots__ = (
        "_cancel_seen",
        "_cancelled",
        "_data",
        "_ended",
        "_follow_ups",
        "_get_runner",
        "_has_received",
        "_host",
        "_inbox",
        "_job",
        "_letters",
        "_progress",
        "_progress_watched",
        "_results",
        "_state",
    )

    def __init__(self, host: ContextHost, job: Job, get_runner: Callable[[], Runner]) -> None:
        self._host, self._job = host, job
        self._get_runner: Callable[[], Runner] | None = get_runner
        self._has_received = False
        self._data: Mapping[str, Any] | None = None
        self._state: dict[str, Any] | None = None
        self._follow_ups: list[Addition] = []
        self._letters: list[Letter] = []
        self._inbox: list[Any] | None = None
        self._results: dict[str, Any] | None = None
        self._progress: tuple[float, float | None, str | None] | None = None
        self._cancelled = self._cancel_seen = self._ended = self._progress_watched = False

    def __repr__(self) -> str:
        return f"<Context of {self.task_id!r}, attempt {self.attempt}>"

    @property
    def task_id(self) -> str:
        return self._job.task_id

    @property
    def scheduled_for(self) -> datetime:
        """When this job was due."""
        return self._job.scheduled_for

    @property
    def attempt(self) -> int:
        """The count of starts of this job, from 1."""
        return self._job.attempt

    @property
    def last_attempt(self) -> bool:
        """Whether its retries are spent, so that a failure would give the job up."""
        return self._job.last_attempt

    @property
    def failures(self) -> int:
        """The count of failed attempts in a row before this one, across jobs."""
        return self._job.failures

    @property
    def key(self) -> str:
        """The same on every attempt of this job, and on no other: an idempotency key."""
        job = self._job
        return key_of(job.task_id, job.scheduled_for, job.added, job.number)

    @property
    def data(self) -> Mapping[str, Any]:
        if self._data is None:
            self._data = self._host.packing.unpack(self._job.data)
        return self._data

    @property
    def state(self) -> dict[str, Any]:
        """What the last run that succeeded left here. It is saved if this one succeeds."""
        if self._state is None:
            packing = self._host.packing
            state = packing.unpack(self._job.state)
            self._state = copy.deepcopy(state) if packing.is_in_memory else state
        return self._state

    @state.setter
    def state(self, state: Mapping[str, Any]) -> None:
        new = dict(state)  # The stored attributes have the old dict, so it is refilled.
        self.state.clear()
        self.state.update(new)

    @property
    def results(self) -> Mapping[str, Any]:
        """For each task that this one comes `After`, its kept result or `None`."""
        if self._results is None:
            load, texts = self._host.load_value, self._job.inputs.results
            self._results = {task_id: text and load(text) for task_id, text in texts.items()}
        return self._results

    @property
    def inbox(self) -> Sequence[Any]:
        """This job's stored mail, oldest first. It is deleted if the run reads it and succeeds."""
        if self._has_received:
            raise RuntimeError(_ONE_WAY_TO_READ)
        if self._inbox is None:
            self._inbox = list(map(self._host.load_value, self._job.inputs.inbox))
        return self._inbox

    @property
    def shared(self) -> Mapping[str, Any]:
        return self._host.shared

    @property
    def scheduler(self) -> "actors.Scheduler":
        """The scheduler, or in a thread its blocking handle. Add `.blocking` for type checkers."""
        scheduler: actors.Scheduler = self._host.scheduler()
        return scheduler

    @property
    def log(self) -> "logging.LoggerAdapter[logging.Logger]":
        """A logger whose records carry `task_id` and `attempt`."""
        extra = {"task_id": self.task_id, "attempt": self.attempt}
        return _TaskLog(logging.getLogger("actors.task"), extra)

    @property
    def stopping(self) -> bool:
        """Whether shutdown has begun."""
        return self._host.stopping

    @property
    def cancelled(self) -> bool:
        """Whether this run has been told to end. A thread cannot be stopped, so it must check."""
        self._cancel_seen = self._cancelled
        return self._cancel_seen

    def progress(self, done: float, total: float | None = None, text: str | None = None) -> None:
        """Say how far this run has come, for `TaskInfo.progress`. It is cheap enough for a loop."""
        try:
            fits = -MAX_AMOUNT <= done <= MAX_AMOUNT and (
                total is None or -MAX_AMOUNT <= total <= MAX_AMOUNT
            )
        except TypeError:
            raise TypeError(f"done and total must be numbers, not {done!r} and {total!r}") from None
        if not fits:
            raise ValueError(f"done and total must be within ±10**18, not {done!r} and {total!r}")
        if text is not None and not isinstance(text, str):
            raise TypeError(f"text must be text, not {text!r}")
        self._progress = done, total, text
        self._ask_for_report()

    def _ask_for_report(self) -> None:
        if not self._progress_watched:
            self._progress_watched = True
            self._host.watch_progress(self)

    def then(
        self, task: TaskLike, schedule: Schedule | None = None, **options: Unpack[TaskOptions]
    ) -> str:
        """Add a task together with this run's success, or not at all, and return its id.

        Without a schedule it runs once, straight away.
        """
        if self._ended:
            raise RuntimeError(f"this run of {self.task_id!r} has ended: use scheduler.add")
        if len(self._follow_ups) >= MAX_FOLLOW_UPS:
            raise ValueError(f"a run can have at most {MAX_FOLLOW_UPS} follow-ups")
        addition = self._host.follow_up(task, Once() if schedule is None else schedule, options)
        self._follow_ups.append(addition)
        return addition.id

    def post(
        self, id: str, message: object, topic: str | None = None, key: str | None = None
    ) -> None:
        """Send a task stored mail together with this run's success, or not at all."""
        if self._ended:
            raise RuntimeError(f"this run of {self.task_id!r} has ended: use scheduler.post")
        if len(self._letters) >= MAX_LETTERS:
            raise ValueError(f"a run can post at most {MAX_LETTERS} messages")
        self._letters.append(
            Letter.of(name(id, "id"), self._host.dump_message(message), topic, key)
        )

    @property
    def blocking(self) -> BlockingContext:
        """The durable calls, typed as they are in a plain `def`."""
        return BlockingContext(self._durable)

    @overload
    def undo(self, function: ByName, /, **kwargs: Any) -> None: ...
    @overload
    def undo(
        self,
        function: Callable[Concatenate["Context", P], object],
        /,
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> None: ...
    @overload
    def undo(self, function: Callable[P, object], /, *args: P.args, **kwargs: P.kwargs) -> None: ...
    def undo(self, function: Any, /, *args: Any, **kwargs: Any) -> None:
        """Note what to run if this job is given up, cancelled or interrupted."""
        self._runner().undo(function, args, kwargs)

    def _durable(self, name: str, *arguments: object, blocking: bool = False) -> Any:
        if name == "receive" and not arguments[0]:
            if self._inbox is not None:
                raise RuntimeError(_ONE_WAY_TO_READ)
            self._has_received = True
        return self._runner().call(name, *arguments, blocking=blocking)

    def _runner(self) -> Runner:
        if self._get_runner is None:
            raise RuntimeError(f"this run of {self.task_id!r} has ended")
        return self._get_runner()


class StepContext(Context):
    """The job's context as one of its steps sees it: with a key, and a timeout, of its own."""

    __slots__ = ("_is_ended_by_itself", "_key", "_of_job", "_step_saw_cancel", "_watched")

    def __init__(self, of_job: Context, key: str) -> None:
        self._of_job, self._key = of_job, key
        self._is_ended_by_itself = self._step_saw_cancel = False
        self._watched: dict[str, tuple[Callable[[], object], object]] = {}

    def __getattr__(self, name: str) -> Any:
        return getattr(self._of_job, name)

    def __setattr__(self, name: str, value: object) -> None:
        own = name in StepContext.__slots__ or name == "state"
        object.__setattr__(self if own else self._of_job, name, value)

    @property
    def key(self) -> str:
        return self._key

    @property
    def cancelled(self) -> bool:
        self._step_saw_cancel = self._of_job.cancelled or self._is_ended_by_itself
        return self._step_saw_cancel

    @property
    def state(self) -> dict[str, Any]:
        self._watch("ctx.state", self._state_as_text)
        return self._of_job.state

    @state.setter
    def state(self, state: Mapping[str, Any]) -> None:
        raise RuntimeError(_SKIPPED_BY_REPLAYS.format("change to ctx.state"))

    def _state_as_text(self) -> str | None:
        try:
            return self._host.dump_message(self._of_job.state)
        except (TypeError, ValueError):  # In memory it may have any objects.
            return None

    def _watch(self, what: str, snapshot: Callable[[], object]) -> None:
        """Note that the step uses something which it must not change."""
        if what not in self._watched:
            self._watched[what] = snapshot, snapshot()

    def _refuse_changes(self) -> None:
        for what, (snapshot, before) in self._watched.items():
            if snapshot() != before:
                raise RuntimeError(_SKIPPED_BY_REPLAYS.format(f"change to {what}"))

    def _ask_for_report(self) -> None:
        self._of_job._ask_for_report()

    def then(self, *_: Any, **__: Any) -> NoReturn:
        raise RuntimeError(_SKIPPED_BY_REPLAYS.format("call of ctx.then"))

    def post(self, *_: Any, **__: Any) -> NoReturn:
        raise RuntimeError(_SKIPPED_BY_REPLAYS.format("call of ctx.post"))


class _TaskLog(logging.LoggerAdapter[logging.Logger]):
    def process(
        self, msg: object, kwargs: MutableMapping[str, Any]
    ) -> tuple[object, MutableMapping[str, Any]]:
        kwargs["extra"] = {**(self.extra or {}), **kwargs.get("extra", {})}
        return msg, kwargs
