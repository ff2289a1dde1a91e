"""The rules for a task that falls due: catching up, overlap, lateness and the claim."""

import functools
from datetime import datetime, timedelta

from msgspec.structs import replace

from actors._model.enums import Dropped, EventKind, Outcome
from actors._model.failure import describe
from actors._model.row import NO_EXTRAS, Lease, Occurrence, Row
from actors._model.rules import limits
from actors._model.rules.add import STALE
from actors._model.rules.endings import drop_times, end, end_own_time, record_dropped, reserve, swap
from actors._model.rules.firing import results_for
from actors._model.rules.giving_up import suspend
from actors._model.rules.holds import follow_group
from actors._model.rules.mail import read_inbox
from actors._model.transaction import Step, Transaction
from actors._schedules import After, Once, Schedule
from actors._schedules.search import following, latest
from actors._tasks.context import Inputs
from actors._tasks.policies import CatchUp, Overlap
from actors._values import FOREVER, TICK

MAX_OCCURRENCES = 1000

_OVERLAPS = "an earlier occurrence was still under way"
_UNATTENDED = "no node was there to run it in time"

_STARTED = EventKind.STARTED
_CAPACITY = {Overlap.SKIP: 1, Overlap.QUEUE: 2, Overlap.ALLOW: MAX_OCCURRENCES}


class Advance(Step, frozen=True):
    """The schedule's next time has come."""

    def apply(self, tx: Transaction) -> None:
        if (row := tx.get(self.task_id)) and min(row.due_at, row._mail_at) <= tx.due_by:
            _advance(tx, tx.edit(row))


class Reindex(Step, frozen=True):
    """Write a row back, because the store has it under a wrong time or group."""

    def apply(self, tx: Transaction) -> None:
        if row := tx.get(self.task_id):
            tx.edit(row)


class Claim(Step, frozen=True, gc=False):
    """A node has a token for this task."""

    lease: Lease
    group: str  # that the token is for

    def apply(self, tx: Transaction) -> Occurrence | None:
        """Return the run that the node now holds."""
        if (row := tx.get(self.task_id)) is None:
            return None
        # The lease is there already if this is sent again after a commit of unknown result.
        started = row.run_under(self.lease) if row.occurrences else None
        if started is not None:
            _read_inputs(tx, row, started, self.lease)
        elif (started := self._start(tx, row)) is None:
            return None
        tx.tell(_STARTED, row, started)
        return started

    def _start(self, tx: Transaction, row: Row) -> Occurrence | None:
        definition = row.definition
        ready_at, advance_at = row._times()
        if definition.code.target is None or ready_at > tx.due_by:
            return None
        options, row = definition.options, tx.edit(row)
        plain = row.extras is NO_EXTRAS and not (options.max_late or options.keep_result)
        if advance_at is FOREVER and not row.occurrences and plain:
            # A plain one-shot, which nothing can drop: its time becomes its one run.
            if options.group != self.group or options.group in tx.paused_groups:
                return None
            if (places := limits.take(tx, row) if options.limit else ()) is None:
                return None
            row.next_at, row.numbered = None, row.numbered + 1
            started = Occurrence(
                ready_at,
                row.numbered,
                ready_at,
                attempt=1,
                lease=self.lease,
                started_at=tx.now,
                places=places,
            )
            row.occurrences = (started,)
            return started
        _advance(tx, row)
        waiting = row.next_up
        if waiting is None or waiting.available_at > tx.due_by or row._token_group != self.group:
            return None
        if (places := limits.take(tx, row) if options.limit else ()) is None:
            return None
        started = replace(
            waiting,
            places=places,
            inbox=_read_inputs(tx, row, waiting, self.lease),
            attempt=waiting.attempt + 1,
            lease=self.lease,
            started_at=tx.now,
            keeps_result=waiting.keeps_result or options.keep_result,
        )
        swap(row, waiting, started)
        return started


def _read_inputs(tx: Transaction, row: Row, occurrence: Occurrence, lease: Lease) -> int | None:
    """Read what the run is given, and return the size of its inbox."""
    if row.extras.mail is None and row.extras.join is None:
        return None
    inputs = tx.inputs[lease] = Inputs(
        results_for(tx, row, occurrence), read_inbox(tx, row, occurrence)
    )
    return len(inputs.inbox) or None


def offer(tx: Transaction, row: Row, due: datetime, *, manual: bool = False) -> Occurrence | None:
    """Make an occurrence, unless the task's `overlap` leaves no room for it."""
    # A run that has been told to end is no reason to skip its successor.
    if (
        not row.occurrences
        or row.one_shot
        or sum(not each.ending for each in row.under_way)
        < _CAPACITY[row.definition.options.overlap]
    ):
        return _append(row, due, manual=manual)
    due = due if manual else row._without_spread(due)
    tx.tell(EventKind.SKIPPED, row, due)
    if manual:  # its caller is told, and the tasks that come after it were not waiting for it
        record_dropped(tx, row, due, Dropped.SKIPPED, _OVERLAPS)
    else:
        drop_times(tx, row, due, Dropped.SKIPPED, _OVERLAPS)
    return None


def _advance(tx: Transaction, row: Row) -> None:
    if tx.paused_groups or row.holds:  # it may have been added just as the pause was made
        follow_group(tx, row)
    if (max_late := row.definition.options.max_late) is not None:
        _drop_late(tx, row, max_late)
    if (first := row.due_at) <= tx.due_by:
        (_advance_one_shot if row.one_shot else _advance_repeating)(tx, row, first)
        if max_late is not None:
            _drop_late(tx, row, max_late)
    if row.extras.mail is not None and (due := row._mail_at) <= tx.due_by:
        # Mail that fills several inboxes gives each its own time, by which followers match runs.
        made = _append(row, max(due, row.last_run or due))
        swap(row, made, replace(made, available_at=tx.due_by, extra=True))


def _advance_one_shot(tx: Transaction, row: Row, due: datetime) -> None:
    options = row.definition.options
    if options.keep_result:
        reserve(row)
    # One that was added for a time in the past did not pass: it is due now.
    if options.catch_up is CatchUp.SKIP and due >= row.anchor and tx.now - due > STALE:
        tx.tell(EventKind.MISSED, row, due)
        record_dropped(tx, row, due, Dropped.MISSED, _UNATTENDED)
        end_own_time(tx, row, "was missed")
        return
    row.next_at = None
    if own := row.extras.own:
        row.occurrences += (Occurrence(due, own, due, keeps_result=True),)
    else:
        _append(row, due)


def _advance_repeating(tx: Transaction, row: Row, first: datetime) -> None:
    try:
        _follow_code(tx, row)
        policy, key = row.definition.options.catch_up, ("passed", row.id, row.anchor, first)
        ask = functools.partial(_passed, row.timetable, first, tx.due_by, policy)
        times, row.next_at = tx.consult(row.schedule, key, ask, ([first], FOREVER))
    except (Exception, SystemExit) as error:
        suspend(tx, row, f"its schedule failed: {describe(error)}", error)
        return
    unattended = first < tx.node.awake_since or tx.now - first > STALE
    if first >= row.anchor and (unattended or times != [first]):
        _catch_up(tx, row, first, times, unattended=unattended)
    else:
        offer(tx, row, first)


def _follow_code(tx: Transaction, row: Row) -> None:
    """A class's or decorator's schedule is as this node's code has it, from the next time on."""
    definition = row.definition
    if "schedule" not in definition.given and (defaults := definition.code.defaults):
        schedule = defaults.schedule
        # `After` needs the links that only a declaration makes, and that may refuse it.
        if not isinstance(schedule, Schedule) or isinstance(schedule, Once | After):
            return
        if not tx.node.packing.same(schedule, row.schedule):
            row.schedule, row.anchor = schedule, row.due_at


def _passed(
    timetable: Schedule, first: datetime, until: datetime, policy: CatchUp
) -> tuple[list[datetime], datetime | None]:
    """The latest of the times that have come, and the first that has not."""
    upcoming = following(timetable, first)
    if upcoming is None or upcoming > until:
        return [first], upcoming
    count = MAX_OCCURRENCES if policy is CatchUp.ALL else 1
    times = [first, *latest(timetable, first, until, count)][-count:]
    return times, following(timetable, times[-1])


def _catch_up(
    tx: Transaction, row: Row, first: datetime, times: list[datetime], *, unattended: bool
) -> None:
    policy = row.definition.options.catch_up
    if policy is CatchUp.SKIP and tx.now - times[-1] > STALE:
        times = []
    elif policy is CatchUp.ALL:
        times = times[max(0, len(row.occurrences) + len(times) - MAX_OCCURRENCES - 1) :]
    if times[:1] != [first]:
        missed, kept = row._without_spread(first), times[0] if times else row.next_at
        if policy is not CatchUp.ONCE:
            tx.tell(EventKind.MISSED, row, missed)
        until = min(row._without_spread(kept) - TICK, tx.due_by) if kept else tx.due_by
        why = f"{_UNATTENDED}, nor any other before {until + TICK:%Y-%m-%d %H:%M:%S} UTC"
        drop_times(tx, row, missed, Dropped.MISSED, why, until=until)
    if row.under_way and not (unattended and _waits_its_turn(tx, row)):
        for due in times:
            offer(tx, row, due)
        return
    full = len(row.occurrences) >= _CAPACITY[row.definition.options.overlap]
    unstarted = [
        each for each in row.occurrences if not (each.attempt or each.manual or each.extra)
    ]
    if times and full and unstarted and policy is not CatchUp.ALL:  # the latest takes its place
        kind = EventKind.MISSED if policy is CatchUp.SKIP else EventKind.SKIPPED
        record_dropped(tx, row, unstarted[-1], Dropped(kind), "a later occurrence took its place")
        end(tx, row, unstarted[-1], f"was {kind}")
        tx.tell(kind, row, unstarted[-1])
    for due in times:
        _append(row, due)


def _waits_its_turn(tx: Transaction, row: Row) -> bool:
    """Whether a catch-up lines up behind what is under way, and does not count as overlapping it.

    It does behind a run that the downtime itself cut off.
    """
    if row.definition.options.catch_up is CatchUp.ALL:
        return True
    if lease := row.under_way[0].lease:
        return lease.holder != tx.node.identity
    return not row.under_way[0].attempt or row.last_outcome in (Outcome.CANCELLED, Outcome.LOST)


def _append(row: Row, due: datetime, *, manual: bool = False) -> Occurrence:
    row.numbered += 1
    keeps_result = row.definition.options.keep_result
    stands_for = due if manual else row._without_spread(due)
    row.occurrences += (
        Occurrence(stands_for, row.numbered, due, manual, keeps_result=keeps_result),
    )
    return row.occurrences[-1]


def _drop_late(tx: Transaction, row: Row, max_late: timedelta) -> None:
    for occurrence in row.under_way:
        if not occurrence.attempt and tx.now - occurrence.available_at > max_late:
            why = f"it could not start within its max_late of {max_late.total_seconds():g} s"
            record_dropped(tx, row, occurrence, Dropped.MISSED, why)
            end(tx, row, occurrence, "was missed")
            row.gave_up = False
            tx.tell(EventKind.MISSED, row, occurrence)
