"""All that is known of one task. The store holds the truth."""

import operator
from collections.abc import Collection
from datetime import datetime
from enum import StrEnum, auto
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from actors._model.enums import Outcome, Status
from actors._schedules import After, Once, OnDemand, Schedule
from actors._schedules.triggers import mail_triggers
from actors._tasks.definition import Definition
from actors._tasks.keys import OccurrenceId, key_of
from actors._tasks.packing import Packed
from actors._tasks.policies import CatchUp, Overlap
from actors._values import FOREVER


class Hold(StrEnum):
    """Why a task starts nothing. Each is lifted apart from the others."""

    PAUSED = auto()
    DISABLED = auto()
    GROUP_PAUSED = auto()
    SUSPENDED = auto()
    RETIRED = auto()
    REMOVED = auto()  # gone to users; the row stays until its last run has ended


NO_HOLDS: frozenset[Hold] = frozenset()
PAUSES = frozenset([Hold.PAUSED, Hold.DISABLED, Hold.GROUP_PAUSED])

# Looking a member up on its enum is slow in Python 3.11.
_ALLOW, _SKIP = Overlap.ALLOW, CatchUp.SKIP


class StopReason(StrEnum):
    """Why a run has been told to end."""

    INTERRUPTED = auto()
    REMOVED = auto()


class Lease(Struct, frozen=True, gc=False, forbid_unknown_fields=True):
    """One node's right to one run. It lasts while that node checks in."""

    holder: str  # the node's identity, which is new at every start
    token: int
    node: str  # the node's name, for people


class Pinned(Struct, frozen=True, omit_defaults=True):
    """What an occurrence started with, kept for its next attempts once the task has changed."""

    data: Packed
    group: str  # whose limit its runs count against
    definition: Any = None  # a Definition, if the code has changed too


class Occurrence(Struct, frozen=True, gc=False, omit_defaults=True, forbid_unknown_fields=True):
    """A due time that has come and is not yet done with."""

    scheduled_for: datetime
    number: int  # tells apart two that are due at one instant
    available_at: datetime  # when its next attempt may start
    manual: bool = False  # asked for by run_now, so a pause does not hold it
    attempt: int = 0  # starts so far
    retries: int = 0  # spent so far
    lease: Lease | None = None
    started_at: datetime | None = None
    ending: StopReason | None = None
    superseded: bool = False  # its one-shot has been moved to another time since it started
    pinned: Pinned | None = None
    keeps_result: bool = False
    order: int = 0  # of its task, if that has been removed and another has taken the id
    extra: bool = False  # it was not the schedule's time, and no catch-up replaces it
    places: tuple[str, ...] = ()  # the counts of limits that its run is in
    inbox: int | None = None  # how many of the oldest letters are its own, from its first attempt
    matched: dict[str, datetime] | None = None  # the runs it comes after, if due at other times
    progress: tuple[int | float, int | float | None, str | None] | None = None
    trace: dict[str, str] | None = None  # in place of its row's
    output: str | None = None  # of its run so far, as a `Tail`


class Parked(Struct, frozen=True, gc=False, array_like=True):
    """A due task that a limit holds back. It is out of the due index until that wakes it."""

    queue: str
    since: datetime  # when it could have started, which is its place in the queue
    limit: str  # in words


class Backlog(Struct, frozen=True, gc=False, array_like=True):
    """Occurrences that wait in entries, behind those in the row."""

    first_page: int
    last_page: int
    first_number: int
    count: int


class Mail(Struct, frozen=True, gc=False, omit_defaults=True):
    """The letters that wait, which are entries."""

    spans: tuple[tuple[int, int], ...]  # ranges of their numbers, oldest first
    largest: int  # in bytes
    oldest_at: datetime  # of those that no occurrence has had yet
    newest_at: datetime
    fires: bool = False  # whether they are a reason for `OnMail` to fire

    @property
    def count(self) -> int:
        return sum(end - start for start, end in self.spans)


class Link(Struct, frozen=True, gc=False, omit_defaults=True):
    """On a task, for each task that comes after it."""

    join: str
    once: bool  # this task was a one-shot when it was linked, and so matches any time
    lasting: bool  # the follower repeats
    state: str | None = None  # as the join knows it: to come, "" after a success, or a reason
    has_input: bool = False


class Declared(Struct, frozen=True, gc=False):
    """A declared task as its app has it, while `edit` has changed it."""

    edited: tuple[str, ...]  # names of options, "schedule" and "data"
    task: Packed
    data: Packed


class Extras(Struct, frozen=True, gc=False, omit_defaults=True, forbid_unknown_fields=True):
    """The parts of a row that few tasks have. The others share one empty value."""

    own: int = 0  # the number of a one-shot's own occurrence, if it keeps its result
    given_up: Occurrence | None = None  # the last, for retry_now
    backlog: Backlog | None = None
    parked: Parked | None = None
    mail: Mail | None = None
    links: tuple[Link, ...] = ()
    trace: dict[str, str] | None = None  # the tracing context in which a one-shot was added
    join: str | None = None  # of a task with `After`
    once: bool = False  # it comes after one-shots alone
    waits: bool = False  # some of those one-shots have not ended
    wakes: tuple[datetime | None, datetime | None] | None = None  # an entry's ready_at, advance_at
    declared: Declared | None = None
    watched_since: datetime | None = None  # from when `overdue_after` counts until a success
    alerted: tuple[str, ...] = ()  # the kinds of alert since the last success
    failing_since: datetime | None = None  # the first failure since the last success
    suspended_by: str | None = None  # the task whose failures did it, if that is another
    source: str | None = None  # the stored progress, if it has fields of a later version


NO_EXTRAS = Extras()


class Row(Struct, gc=False):
    """Never changed once it is stored: the rules work on a copy.

    The garbage collector does not track rows, or a large store in memory would slow it down.
    """

    id: str
    order: int  # rises with each task added
    definition: Definition
    schedule: Schedule
    data: Packed
    state: Packed
    anchor: datetime  # when the schedule was set, for one that counts from then
    next_at: datetime | None  # the schedule's next time that is not yet an occurrence
    occurrences: tuple[Occurrence, ...] = ()
    holds: frozenset[Hold] = NO_HOLDS
    numbered: int = 0  # occurrences so far
    failures: int = 0  # in a row
    losses: int = 0  # in a row
    last_run: datetime | None = None
    last_outcome: Outcome | None = None
    gave_up: bool = False  # on the last occurrence
    finished_at: datetime | None = None
    extras: Extras = NO_EXTRAS
    _succeeded_at: datetime | None = None

    @property
    def group(self) -> str:
        return self.definition.options.group

    @property
    def priority(self) -> int:
        return self.definition.options.priority

    @property
    def _last_success(self) -> datetime | None:
        if self._succeeded_at is None and self.last_outcome is Outcome.SUCCEEDED:
            return self.last_run  # format 1 knows only when it began
        return self._succeeded_at

    @property
    def timetable(self) -> Schedule:
        return self.schedule._anchored(self.anchor, self.id)

    def _without_spread(self, due: datetime) -> datetime:
        """A time of the timetable, without the delay of a `spread`."""
        return self.schedule._scheduled_for(due, self.anchor, self.id)

    @property
    def one_shot(self) -> bool:
        return type(self.schedule) is Once or self.extras.once

    @property
    def removed(self) -> bool:
        return Hold.REMOVED in self.holds

    @property
    def running(self) -> list[Occurrence]:
        return [occurrence for occurrence in self.occurrences if occurrence.lease]

    @property
    def own_occurrences(self) -> list[Occurrence]:
        """Without the last run of a removed task that had the same id."""
        return [o for o in self.occurrences if o.ending is not StopReason.REMOVED or self.removed]

    def run_under(self, lease: Lease | None) -> Occurrence | None:
        for occurrence in self.occurrences:
            if occurrence.lease is lease or occurrence.lease == lease:
                return occurrence
        return None

    @property
    def under_way(self) -> tuple[Occurrence, ...]:
        """The occurrences that are running, or that no hold keeps from running."""
        if not self.holds:
            return self.occurrences
        asked = Hold.RETIRED not in self.holds
        return tuple(o for o in self.occurrences if o.lease or (o.manual and asked))

    @property
    def next_up(self) -> Occurrence | None:
        """The occurrence that the next claim would start."""
        if not (under_way := self.under_way if self.holds else self.occurrences):
            return None
        if self.definition.options.overlap is _ALLOW:
            idle = (occurrence for occurrence in under_way if not occurrence.lease)
            return min(idle, key=operator.attrgetter("available_at"), default=None)
        for occurrence in under_way:
            if occurrence.lease:
                return None
        first = under_way[0]
        if first.superseded and len(under_way) > 1:  # its retry does not hold up its successor
            current = [each for each in under_way if not each.superseded][:1]
            if current and not current[0].attempt:  # the retry may wait for a token of its group
                return current[0]
            earlier = [each for each in under_way if each.superseded]
            return min(earlier + current, key=operator.attrgetter("available_at"))
        return first

    @property
    def _token_group(self) -> str:
        """The group whose limit the next run counts against."""
        for occurrence in self.occurrences:
            if occurrence.pinned is not None and occurrence is self.next_up:
                return occurrence.pinned.group
        return self.definition.options.group

    @property
    def due_at(self) -> datetime:
        """When the schedule next makes an occurrence."""
        return FOREVER if self.holds or self.next_at is None else self.next_at

    def _times(self, with_extras: bool = True) -> tuple[datetime, datetime]:
        """`ready_at` and `advance_at`, which every run needs several times."""
        if self.extras is not NO_EXTRAS and with_extras:
            return self._times_with_extras()
        due_at, occurrences = FOREVER if self.holds else self.next_at or FOREVER, self.occurrences
        if not occurrences:
            # A one-shot's claim makes its occurrence, however late, unless it can be missed.
            if type(self.schedule) is Once and (
                self.definition.options.catch_up is not _SKIP or due_at < self.anchor
            ):
                return due_at, FOREVER
            return due_at, due_at
        if len(occurrences) == 1 and occurrences[0].lease is not None:
            return due_at if self.definition.options.overlap is _ALLOW else FOREVER, due_at
        ready_at = FOREVER if (next_up := self.next_up) is None else next_up.available_at
        if self.definition.options.overlap is _ALLOW or (next_up and occurrences[-1].superseded):
            ready_at = min(ready_at, due_at)
        return ready_at, due_at

    def _times_with_extras(self) -> tuple[datetime, datetime]:
        extras = self.extras
        if extras.wakes is not None:
            return extras.wakes[0] or FOREVER, extras.wakes[1] or FOREVER
        ready_at, advance_at = self._times(False)
        if extras.mail is not None:
            mail_at = self._mail_at
            ready_at, advance_at = min(ready_at, mail_at), min(advance_at, mail_at)
        return FOREVER if extras.parked else ready_at, advance_at

    @property
    def _mail_at(self) -> datetime:
        """When the waiting mail makes an occurrence."""
        mail = self.extras.mail
        if mail is None or not mail.fires or self.holds or self.occurrences:
            return FOREVER
        times = (
            each._fires_at(mail.oldest_at, mail.newest_at) for each in mail_triggers(self.schedule)
        )
        return min(times, default=FOREVER)

    def _set(self, **changes: Any) -> None:
        """Change its extras."""
        extras = replace(self.extras, **changes)
        self.extras = NO_EXTRAS if extras == NO_EXTRAS else extras

    @property
    def ready_at(self) -> datetime:
        """When the task next wants a capacity token."""
        return self._times()[0]

    @property
    def advance_at(self) -> datetime:
        """When the schedule has to be moved on, whether or not a token is free."""
        return self._times()[1]

    @property
    def available_at(self) -> datetime:
        """When the row next needs attention of any kind."""
        return min(self._times())

    @property
    def rank(self) -> tuple[int, datetime, int]:
        """Its place among all that is due: the lowest goes first."""
        return (-self.priority, self.available_at, self.order)

    @property
    def spent(self) -> bool:
        """Whether it will never run again by itself."""
        if self.next_at is not None or self.occurrences:
            return False
        if (kind := type(self.schedule)) is After:
            return self.extras.once and not self.extras.waits
        return kind is Once or not (kind is OnDemand or mail_triggers(self.schedule))

    @property
    def _version(self) -> object:
        """It changes whenever an occurrence ends, so that those who wait look again."""
        return self.order, self._count_ended(self.occurrences), self.finished_at, self.removed

    @property
    def _reserved(self) -> int:
        """The number that a one-shot's occurrence will have, while its time is still to come."""
        return self.extras.own if self.next_at is not None or self.extras.waits else 0

    def _count_ended(self, pending: Collection[Occurrence]) -> int:
        paged = self.extras.backlog.count if self.extras.backlog else 0
        return self.numbered - len(pending) - paged - bool(self._reserved)

    def _key(self, occurrence: Occurrence) -> str:
        order = occurrence.order or self.order
        return key_of(self.id, occurrence.scheduled_for, order, occurrence.number)

    def _occurrence(self, which: OccurrenceId) -> Occurrence | None:
        for each in self.occurrences:
            if (each.order or self.order, each.number) == (which.order, which.number):
                return each
        return None

    @property
    def phase(self) -> Status:
        """The status, as far as it depends neither on the time nor on the node that asks."""
        if self.occurrences and self.running:
            return Status.RUNNING
        if Hold.RETIRED in self.holds:
            return Status.RETIRED
        if self.finished_at is not None:
            return Status.FAILED if self.gave_up else Status.DONE
        if self.holds:
            return Status.SUSPENDED if Hold.SUSPENDED in self.holds else Status.PAUSED
        if self.last_outcome is Outcome.FAILED and any(each.retries for each in self.occurrences):
            return Status.RETRYING
        return Status.QUEUED if self.extras.parked else Status.WAITING

    def status(self, now: datetime, *, missing: bool = False) -> Status:
        phase = self.phase
        if missing and phase in (Status.WAITING, Status.QUEUED, Status.RETRYING):
            return Status.MISSING
        return Status.QUEUED if phase is Status.WAITING and self.available_at <= now else phase


def with_group_paused(row: Row) -> Row:
    return replace(row, holds=row.holds | {Hold.GROUP_PAUSED})


def as_started(row: Row, pinned: Pinned) -> Row:
    """The task as an occurrence of an earlier `add` sees it."""
    runnable = pinned.definition is not None and pinned.definition.code.target is not None
    return replace(
        row, data=pinned.data, definition=pinned.definition if runnable else row.definition
    )
