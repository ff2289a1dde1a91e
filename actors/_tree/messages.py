"""What the actors say to each other. The store actor also takes the changes of `_model.rules`.

One run: timer -Due-> limiter -Offer-> store -Start-> task, which runs it; then task -Release->
limiter, and task -Finish-> store. A failure goes to the group's supervisor as `Failed`, and on
from there as `Finish`.
"""

from collections.abc import Collection, Mapping, Sequence
from datetime import datetime

from msgspec import Struct

from actors._model.enums import EventKind
from actors._model.reports import Event
from actors._model.row import Occurrence, Row
from actors._model.run import Run
from actors._model.transaction import TaskChange, Transaction
from actors._tasks.context import Context, Inputs
from actors.core import Question


class Flush(Struct, frozen=True):
    """Asked of the limiter, the store or the events: reply when earlier mail has had its turn.

    The store's reply says whether all of that has been written.
    """


# To the timer


class Arm(Struct, frozen=True):
    """Send `Due` at `when`, unless you are to send it sooner."""

    when: datetime


class Overdue(Struct, frozen=True):
    """Asked: how long ago the timer should have woken. Negative while all is well."""


# To the limiter


class Due(Struct, frozen=True):
    """Rows may need attention, also some that need no token."""

    afresh: bool = False  # also rows that have been due for long, and were passed over


class Ready(Struct, frozen=True):
    """Rows may want tokens."""


class Taken(Struct, frozen=True):
    """The reply to an `Offer`. The tokens that it does not list are free again."""

    groups: Sequence[str]  # that of each token that was taken
    more: bool  # rows may still want tokens
    unanswered: Due | None = None  # the store has failed, and this is still to be seen to


class Release(Struct, frozen=True, gc=False):
    """Gives a token back."""

    group: str


class Drain(Struct, frozen=True):
    """Asked: reply when no token is out or wanted, with the count of all that were ever taken."""

    except_tokens: int = 0


# To a task


class Start(Struct, frozen=True, gc=False):
    """A run that the store has claimed. It comes with a token."""

    row: Row
    run: Occurrence
    group: str  # that the token is for
    inputs: Inputs | None = None


class Update(Struct, frozen=True):
    """The task's row as the store has it now; `None` if there is none."""

    row: Row | None


class Replace(Struct, frozen=True):
    """Replace your instance, because `culprit` failed, if you were added at `order` or later."""

    culprit: Row
    order: int


class Progressed(Struct, frozen=True):
    """One of your runs has called `ctx.progress`, or printed something."""

    ctx: Context


class LeaseLost(Struct, frozen=True):
    """This node's lease is about to end, and other nodes may then take its runs."""


class Letter(Struct, frozen=True):
    """A user's message. Asked: the reply is the error that it is refused with, or `None`."""

    message: object
    question: Question[object] | None


# To a group's supervisor, which also gets `Failed`


class InstanceFailed(Struct, frozen=True):
    """A task has failed outside an attempt."""

    row: Row
    error: BaseException


# To the store actor


class Offer(Struct, frozen=True):
    """Free tokens, for the best of the due rows."""

    tokens: int
    group_tokens: Mapping[str, int]  # of the groups that have a limit
    due: Due | None


class Announce(TaskChange, frozen=True):
    """An event that goes by way of the store, to come after those of the results before it."""

    kind: EventKind
    row: Row

    def apply(self, tx: Transaction) -> None:
        tx.tell(self.kind, self.row)


class Reread(Struct, frozen=True):
    """Tell these tasks' actors, and those who wait for them, of their rows. `None` is all."""

    ids: Collection[str] | None = None


class CodeChanged(Struct, frozen=True):
    """Tasks that could not run on this node may be able to now."""


# To the events actor


class News(Struct, frozen=True):
    events: Sequence[Event]
    last_runs: Sequence[Run]
    changed: Mapping[str, Row | None]  # the rows of the tasks that somebody waits for
