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
    import actors  # by its public name, since Context's own module imports this one


class Task(Addressable):
    """A task with state of its own. Define `run`, or methods to call by way of `at`.

    Each option is a class attribute. The instance keeps its attributes from run to run, until a
    failure makes its supervisor replace it. `id`, `data` and `shared` are set before `__init__`.
    """

    id: str
    data: Mapping[str, Any] = MappingProxyType({})
    shared: Mapping[str, Any]

    schedule: ClassVar[Schedule | None] = None
    priority: ClassVar[int] = 0
    timeout: ClassVar[Duration | None] = None
    retry: ClassVar[int | Retry] = 0
    on_give_up: ClassVar["TaskLike | None"] = None
    overlap: ClassVar[Overlap | str] = Overlap.SKIP
    catch_up: ClassVar[CatchUp | str] = CatchUp.ONCE
    max_late: ClassVar[Duration | None] = None
    rerun: ClassVar[bool] = True
    group: ClassVar[str] = "default"
    enabled: ClassVar[bool] = True
    fresh: ClassVar[bool] = False
    process: ClassVar[bool | str] = False
    description: ClassVar[str | None] = None
    owner: ClassVar[str | None] = None
    keep_result: ClassVar[bool] = False
    limit: ClassVar[Limit | Sequence[Limit] | None] = None
    overdue_after: ClassVar[Duration | None] = None
    idle: ClassVar[Duration | None] = None

    def run(self, ctx: "actors.Context") -> object:
        """One attempt. `async def` runs on the trio loop, and plain `def` in a thread."""
        raise NotImplementedError(f"{type(self).__name__} has no run method")

    def commit(self, ctx: "actors.Context") -> object:
        """Called after `run` returned. If it raises, the attempt has failed."""
        return None

    def rollback(self, ctx: "actors.Context", error: BaseException) -> object:
        """Called after `run` or `commit` raised, timed out or was cancelled."""
        return None

    def receive(self, message: Any) -> object:
        """Called for each `tell` or `ask`, in order, and never during a run."""
        raise NotImplementedError

    def lifespan(self) -> AbstractAsyncContextManager[object]:
        """Held open from the instance's first run or message until it is replaced."""
        return nullcontext()


TaskLike: TypeAlias = type[Task] | Callable[..., object] | str | Command
