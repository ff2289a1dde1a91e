"""The context of a run: what the run knows about itself, and what it asks of the scheduler."""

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
    Self,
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
    import actors  # Only for the annotation of `Context.scheduler`. The scheduler is layers above.

MAX_FOLLOW_UPS = 100_000
MAX_LETTERS = 100_000
MAX_AMOUNT = 10**18

P = ParamSpec("P")

_ONE_WAY_TO_READ = "a run takes its letters by ctx.inbox or by ctx.receive(), and not by both"
_SKIPPED_BY_REPLAYS = "a replay skips a step, and would lose its {}: make that in the task's body"


class ContextHost(Protocol):
    """What a context needs from the node, or from the task's own process."""

    packing: Packing
    shared: Mapping[str, Any]

    @property
    def stopping(self) -> bool: ...

    def scheduler(self) -> Any: ...

    def follow_up(self, task: TaskLike, schedule: Schedule, options: TaskOptions) -> Addition: ...

    def dump_message(self, message: object) -> str: ...

    def load_value(self, text: str) -> Any: ...

    def watch_progress(self, ctx: "Context") -> None:
        """Begin to pass on the progress that `ctx` reports. Any thread may call this."""


class Runner(Protocol):
    """The object that carries out a context's durable calls."""

    def call(self, name: str, *arguments: object, blocking: bool) -> Any: ...

    def undo(self, *arguments: Any) -> None: ...


class Letter(NamedTuple):
    """A message for a task's stored mailbox."""

    task_id: str
    body: str  # The message as JSON.
    topic: str
    key: str | None

    @classmethod
    def of(cls, task_id: str, body: str, topic: str | None, key: str | None) -> "Letter":
        return cls(task_id, body, checked_topic(topic), None if key is None else name(key, "key"))


class Inputs(Struct, frozen=True):
    """The results of the tasks that a job comes after, and its mail, as JSON."""

    results: Mapping[str, str | None] = {}
    inbox: Sequence[str] = ()


NO_INPUTS = Inputs()


class Job(Struct, frozen=True):
    """What one attempt is told about its task and its job."""

    task_id: str
    scheduled_for: datetime
    attempt: int
    added: int  # With `task_id` and `number`, this makes up the job's `JobId`.
    number: int
    failures: int
    data: Packed
    state: Packed
    inputs: Inputs = NO_INPUTS
    last_attempt: bool = True


class Context(DurableCalls):
    """What a run knows about itself, and its way to the scheduler.

    A task's `run` method gets it as `ctx`, and so does a function with a parameter of that name.
    Other code can call `actors.current()`.
    """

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
        """When this job was due, in UTC."""
        return self._job.scheduled_for

    @property
    def attempt(self) -> int:
        """The number of this attempt at the job, counting from 1."""
        return self._job.attempt

    @property
    def last_attempt(self) -> bool:
        """Whether the job has no retries left, so that a failure would give it up."""
        return self._job.last_attempt

    @property
    def failures(self) -> int:
        """How many attempts of this task have failed in a row before this one, across jobs."""
        return self._job.failures

    @property
    def key(self) -> str:
        """An idempotency key: the same on every attempt of this job, and on no other job."""
        job = self._job
        return key_of(job.task_id, job.scheduled_for, job.added, job.number)

    @property
    def data(self) -> Mapping[str, Any]:
        """The task's arguments."""
        if self._data is None:
            self._data = self._host.packing.unpack(self._job.data)
        return self._data

    @property
    def state(self) -> dict[str, Any]:
        """A dict that is saved when a run succeeds, and that the next run starts with."""
        if self._state is None:
            packing = self._host.packing
            state = packing.unpack(self._job.state)
            self._state = copy.deepcopy(state) if packing.is_in_memory else state
        return self._state

    @state.setter
    def state(self, state: Mapping[str, Any]) -> None:
        new = dict(state)  # Refill the dict, since the stored attributes refer to it.
        self.state.clear()
        self.state.update(new)

    @property
    def results(self) -> Mapping[str, Any]:
        """The kept result, or `None`, of each task that this one comes `After`, by id."""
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
        """The objects that the scheduler was given as `shared`."""
        return self._host.shared

    @property
    def scheduler(self) -> "actors.Scheduler":
        """The scheduler, or in a thread its blocking handle.

        In a thread, write `ctx.scheduler.blocking` to tell a type checker so.
        """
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
        """Report how far this run has come, for `TaskInfo.progress`. A loop may call it often."""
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
        """Add a task if this run succeeds, in the same transaction, and return the task's id.

        Without a schedule the task runs once, straight away.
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
        """Send stored mail to the task `id`. It is sent only if this run succeeds."""
        if self._ended:
            raise RuntimeError(f"this run of {self.task_id!r} has ended: use scheduler.post")
        if len(self._letters) >= MAX_LETTERS:
            raise ValueError(f"a run can post at most {MAX_LETTERS} messages")
        self._letters.append(
            Letter.of(name(id, "id"), self._host.dump_message(message), topic, key)
        )

    @property
    def blocking(self) -> BlockingContext[Self]:
        """The durable calls, typed as blocking, which they are in a plain `def`."""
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
        """Register a call to make if this job is given up, cancelled or interrupted."""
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
    """The job's context as one of its steps sees it, with its own key and its own timeout.

    A replay skips a step, so a step is refused any change that the replay would lose.
    """

    __slots__ = ("_job_context", "_key", "_step_saw_cancel", "_step_told_to_end", "_watched")

    def __init__(self, job_context: Context, key: str) -> None:
        self._job_context, self._key = job_context, key
        self._step_told_to_end = False  # Whether this step alone has been told to end.
        self._step_saw_cancel = False
        self._watched: dict[str, tuple[Callable[[], object], object]] = {}

    def __getattr__(self, name: str) -> Any:
        return getattr(self._job_context, name)

    def __setattr__(self, name: str, value: object) -> None:
        own = name in StepContext.__slots__ or name == "state"
        object.__setattr__(self if own else self._job_context, name, value)

    @property
    def key(self) -> str:
        return self._key

    @property
    def cancelled(self) -> bool:
        self._step_saw_cancel = self._job_context.cancelled or self._step_told_to_end
        return self._step_saw_cancel

    @property
    def state(self) -> dict[str, Any]:
        self._watch("ctx.state", self._state_as_text)
        return self._job_context.state

    @state.setter
    def state(self, state: Mapping[str, Any]) -> None:
        raise RuntimeError(_SKIPPED_BY_REPLAYS.format("change to ctx.state"))

    def _state_as_text(self) -> str | None:
        try:
            return self._host.dump_message(self._job_context.state)
        except (TypeError, ValueError):  # With the store in memory, the state may hold any object.
            return None

    def _watch(self, what: str, snapshot: Callable[[], object]) -> None:
        """Take a snapshot of something that the step reads and must not change."""
        if what not in self._watched:
            self._watched[what] = snapshot, snapshot()

    def _refuse_changes(self) -> None:
        for what, (snapshot, before) in self._watched.items():
            if snapshot() != before:
                raise RuntimeError(_SKIPPED_BY_REPLAYS.format(f"change to {what}"))

    def _ask_for_report(self) -> None:
        self._job_context._ask_for_report()

    def then(self, *_: Any, **__: Any) -> NoReturn:
        raise RuntimeError(_SKIPPED_BY_REPLAYS.format("call of ctx.then"))

    def post(self, *_: Any, **__: Any) -> NoReturn:
        raise RuntimeError(_SKIPPED_BY_REPLAYS.format("call of ctx.post"))


class _TaskLog(logging.LoggerAdapter[logging.Logger]):
    """Merges a call's `extra` with its own, which `LoggerAdapter` does only from Python 3.13."""

    def process(
        self, msg: object, kwargs: MutableMapping[str, Any]
    ) -> tuple[object, MutableMapping[str, Any]]:
        kwargs["extra"] = {**(self.extra or {}), **kwargs.get("extra", {})}
        return msg, kwargs
