"""The base class of tasks that are written as actors."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, ClassVar, TypeAlias

from actors._schedules import Schedule
from actors._tasks.addresses import Addressable
from actors._tasks.command import Command
from actors._tasks.limit import Limit
from actors._tasks.policies import CatchUp, Overlap
from actors._tasks.retry import Retry
from actors._values import Duration

if TYPE_CHECKING:
    import actors  # Only for annotations: a task gets a `Context`, and `Context.then` takes a task.


class Task(Addressable):
    """A task as a class. Define `run`, or methods to call through `at`.

    Each option is a class attribute, which the same keyword of `add` overrides. The instance keeps
    its attributes from run to run, until a failure makes its supervisor replace it. `id`, `data`
    and `shared` are set before `__init__` is called.
    """

    id: str
    """The task's id. It defaults to the name of the class."""
    data: Mapping[str, Any] = MappingProxyType({})
    """The task's arguments."""
    shared: Mapping[str, Any]
    """The objects that the scheduler was given as `shared`."""

    schedule: ClassVar[Schedule | None] = None
    """When the task is due. If it is `None`, `add` has to be given a schedule."""
    priority: ClassVar[int] = 0
    """When capacity is short, jobs with a higher priority start first."""
    timeout: ClassVar[Duration | None] = None
    """How long an attempt may take before it fails with `TaskTimeout`."""
    retry: ClassVar[int | Retry] = 0
    """How many more attempts a job gets after a failure: a count, or a `Retry`."""
    on_give_up: ClassVar["TaskLike | None"] = None
    """A task that gets `task_id` and `error` when a job is given up or this task is suspended."""
    overlap: ClassVar[Overlap | str] = Overlap.SKIP
    """What to do with a job that falls due while the last one is unfinished."""
    catch_up: ClassVar[CatchUp | str] = CatchUp.ONCE
    """What to do about the times that passed while no node could run the task."""
    max_late: ClassVar[Duration | None] = None
    """A job whose first attempt would start later than this is dropped."""
    rerun: ClassVar[bool] = True
    """Whether a run that a crash or a shutdown has cut off is due again. If not, it is given up."""
    group: ClassVar[str] = "default"
    """The name of the group that supervises the task."""
    enabled: ClassVar[bool] = True
    """`False` adds the task paused, until `resume`."""
    fresh: ClassVar[bool] = False
    """`True` gives every run a new instance."""
    process: ClassVar[bool | str] = False
    """`"pool"` runs each attempt in a warm process, and `True` in a new one."""
    description: ClassVar[str | None] = None
    """A description for people. It defaults to the first line of the docstring."""
    owner: ClassVar[str | None] = None
    """Who is responsible for the task, for people to read."""
    keep_result: ClassVar[bool] = False
    """Whether what a run returns is kept for `result`."""
    limit: ClassVar[Limit | Sequence[Limit] | None] = None
    """Limits on concurrency or rate, counted over all nodes."""
    overdue_after: ClassVar[Duration | None] = None
    """How long the task may go without a success before it is overdue."""
    idle: ClassVar[Duration | None] = None
    """How long an instance lives with nothing to do. Addressed actors default to 5 minutes."""

    def run(self, ctx: "actors.Context") -> object:
        """Make one attempt. An `async def` runs on the loop, and a plain `def` in a thread."""
        raise NotImplementedError(f"{type(self).__name__} has no run method")

    def commit(self, ctx: "actors.Context") -> object:
        """Called after `run` has returned. If it raises, the attempt has failed."""
        return None

    def rollback(self, ctx: "actors.Context", error: BaseException) -> object:
        """Called after `run` or `commit` has raised, timed out or been cancelled."""
        return None

    def receive(self, message: Any) -> object:
        """Called for each message from `tell` or `ask`, in order, and never during a run."""
        raise NotImplementedError

    def lifespan(self) -> AbstractAsyncContextManager[object]:
        """Return a context manager that stays open for as long as the instance lives."""
        return nullcontext()


TaskLike: TypeAlias = type[Task] | Callable[..., object] | str | Command
