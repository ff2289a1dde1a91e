"""What the actors say to each other. The store actor also takes the changes of `_engine`.

One run: timer -Due-> limiter -Offer-> store -Start-> task, which runs it; then task -Release->
limiter, and task -Finish-> store. A failure goes to the group's supervisor as `Failed`, and on
from there as `Finish`.
"""

from collections.abc import Collection, Mapping, Sequence
from datetime import datetime

from msgspec import Struct

from actors._db.tables import AttemptRow
from actors._engine.runs import Run
from actors._engine.transaction import Notice, TaskChange, Transaction
from actors._engine.views import TaskView
from actors._model.enums import EventKind
from actors._model.reports import Event
from actors._tasks.context import Context
from actors._tasks.definition import Definition
from actors._tasks.packing import Packed
from actors.core import Question


class Flush(Struct, frozen=True):
    """A question for the limiter, the store or the events: reply once earlier mail is handled.

    The store's reply says whether all of that mail has been written.
    """


# To the timer


class Arm(Struct, frozen=True):
    """Send `Due` at `when`, unless you are to send it sooner."""

    when: datetime


class Overdue(Struct, frozen=True):
    """A question: how long ago should the timer have woken? It is negative while all is well."""


# To the limiter


class Due(Struct, frozen=True):
    """Something may have fallen due, also work that needs no token."""


class Ready(Struct, frozen=True):
    """Jobs may want tokens."""


class Taken(Struct, frozen=True):
    """The reply to an `Offer`. The tokens that it does not list are free again."""

    runs: Sequence[Run]  # Each has taken a token.
    more: bool  # Jobs may still want tokens.
    unanswered: bool = False  # Due work is left, as after a store error.


class Release(Struct, frozen=True, gc=False):
    """Gives back the token of a run."""

    run: Run


class Usage(Struct, frozen=True):
    """The tokens and processes that runs are using.

    Sent to the limiter, it reports the usage of the workers that this node has replaced.
    """

    by_group: Mapping[str, int] = {}
    processes: int = 0


class Drain(Struct, frozen=True):
    """A question: reply once no token is in use or wanted, with how many were ever taken."""

    except_tokens: int = 0


# To a task


class TaskState(Struct, frozen=True, gc=False):
    """What a task's actor needs to know of its task."""

    task_id: str
    added: int
    definition: Definition
    data: Packed
    is_actor: bool = False
    view: TaskView | None = None  # This is `None` if only a claim is known, and not the row.

    @classmethod
    def of(cls, view: TaskView) -> "TaskState":
        row = view.row
        return cls(row.id, row.added, view.definition, view.data, row.actor == row.id, view)

    @classmethod
    def of_run(cls, run: Run) -> "TaskState":
        task = run.subject
        return cls(task.task_id, task.added, task.definition, task.data, task.is_actor)

    @property
    def group(self) -> str:
        return self.definition.options.group

    @property
    def removed(self) -> bool:
        return self.view is not None and self.view.removed

    @property
    def finished(self) -> bool:
        return self.view is not None and self.view.finished


class Start(Struct, frozen=True, gc=False):
    """A run that the store has claimed. It comes with a token."""

    run: Run
    task: TaskState


class Update(Struct, frozen=True):
    """A task as the store has it now, or `None` if it is gone.

    An addressed actor also gets these for its calls.
    """

    task_id: str
    task: TaskState | None


class Replace(Struct, frozen=True):
    """Replace your instance, because `culprit` failed, if you were added at `added` or later."""

    culprit: TaskState
    added: int


class Expire(Struct, frozen=True):
    """Drop your instance, unless you have something to do."""


class Progressed(Struct, frozen=True):
    """One of your runs has called `ctx.progress`, or printed something."""

    ctx: Context


class LeaseLost(Struct, frozen=True):
    """This node's lease is about to end, and other nodes may then take its runs."""


class Letter(Struct, frozen=True):
    """A user's message. As a question, its reply is the error that refuses it, or `None`."""

    message: object
    question: Question[object] | None


# To a group's supervisor, which also gets `Failed`


class InstanceFailed(Struct, frozen=True):
    """A task has failed outside an attempt."""

    task: TaskState
    error: BaseException


# To the store actor


class Offer(Struct, frozen=True):
    """Free tokens, for the best of the due jobs."""

    tokens: int
    group_tokens: Mapping[str, int]  # The free tokens of each group that has a limit.
    due: bool  # Something may have fallen due, so the pull must read the heads.
    allows_apart: bool  # Whether a job with `Mode.APART` may start.
    processes: int  # How many processes of the pool are free.


class Announce(TaskChange, frozen=True):
    """Publish an event by way of the store, so that it follows the events of earlier results."""

    kind: EventKind
    group: str

    def ids(self) -> Collection[str]:
        return ()

    def apply(self, tx: Transaction) -> None:
        tx.notices.append(Notice(self.kind, self.task_id, self.group))


class Reread(Struct, frozen=True):
    """Read these tasks, and update their actors and waiting callers. `None` means all tasks."""

    ids: Collection[str] | None = None


class CodeChanged(Struct, frozen=True):
    """Tasks that could not run on this node may be able to now."""


# To the leases actor


class CheckIn(Struct, frozen=True):
    """Write this node's row to the store now."""


# To the alerts actor and the monitor


class Dispatch(Struct, frozen=True):
    """The store may have alerts to send."""


class CheckHealth(Struct, frozen=True):
    """The node has pulled, or its store has failed, so the monitor should check for trouble."""


# To the events actor


class News(Struct, frozen=True):
    """The events and endings of one turn, for listeners, handles and waiting callers."""

    events: Sequence[Event]
    last_runs: Sequence[AttemptRow]
    changed: Mapping[str, object]  # The versions of the tasks that somebody waits for.
