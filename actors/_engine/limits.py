"""The rules for limits that are counted in the store.

A due job that has limits is *parked* on a waitlist, with the others that fit exactly when it does.
A waitlist is either open, and then every claim considers it, or held at a *gate* of the one limit
that had no room for it. Whenever a limit has room, it opens that many of the best waitlists at its
gates. It is the waitlist that is woken and not a job, so a job that is cancelled or paused
meanwhile strands no other: looking at its waitlist passes the room on.

Only nodes read and write these tables, under one lock, so no user's transaction can hold them up.
"""

import heapq
import math
from collections import deque
from collections.abc import Collection, Iterable, Sequence

import msgspec
from msgspec.structs import astuple

from actors._db.session import Lock, Seek, Session
from actors._db.tables import JOBS, LIMITS, WAITLISTS, JobRow, LimitRow, State, WaitlistRow
from actors._engine.counts import MARGIN, Counts, Gate
from actors._engine.job_limits import Need, needs_in
from actors._engine.routes import digest
from actors._engine.settling import waitlist_of
from actors._engine.transaction import Transaction, next_serial
from actors._model.times import NEVER, SECOND

MAX_WOKEN = 100
"""The most waitlists that one gate opens at a time. The claim that reads those opens more."""

SPARE_WAITLISTS = 20
"""A claim looks at this many waitlists more than it has tokens, since some will not fit."""

MAX_RESERVING = SPARE_WAITLISTS // 4
"""Waitlists that reserve places stay open, so too many would hide all others from a claim."""

_WAKE_BATCH = 1000
_TURNS = "queue, ranking, turn_at, turn_order"
_AT_GATE = Seek(WAITLISTS, "turns", "gate", "TRUE", _TURNS)
OPEN_WAITLISTS = Seek(WAITLISTS, "turns", "queue", "gate = 0", _TURNS)
PARKED_JOBS = Seek(JOBS, "parked", "waitlist", "TRUE", "due_at, added")


def counts_in(row: LimitRow) -> Counts:
    return msgspec.json.decode(row.counts, type=Counts)


def full_limit(session: Session, limits: str, now: int) -> Need | None:
    """Return the first of a job's limits that has no room for it."""
    needs = needs_in(limits)
    counts = {row.id: counts_in(row) for row in session.get(LIMITS, [(n.id,) for n in needs])}
    return next(
        (n for n in needs if not counts.get(n.id, Counts()).room(n.allowances, now / SECOND)), None
    )


class Limits:
    """A cache of the limits that one transaction has read. It needs the lock for all limits."""

    def __init__(self, tx: Transaction) -> None:
        self._tx = tx
        self._session = tx.session
        self._rows: dict[str, LimitRow] = {}
        self._stored: dict[str, tuple[object, ...]] = {}
        self.counts: dict[str, Counts] = {}
        # Limits that keep one place for a job, and that job's ranking.
        self.reserved: dict[str, int] = {}
        self.watched: dict[int, str] = {}  # The limit of each gate that has one waitlist left open.

    @property
    def now(self) -> float:
        return self._tx.now / SECOND

    def load(self, needs: Iterable[Need]) -> None:
        wanted = {need.id: need for need in needs if need.id not in self._rows}
        self._cache(self._session.get(LIMITS, [(each,) for each in wanted]))
        for need in wanted.values():
            if need.id not in self._rows:
                self._rows[need.id] = LimitRow(need.id, need.name, need.value, "")
                self.counts[need.id] = Counts()

    def load_due(self) -> bool:
        """Read the limits whose rates have room again, or whose starts have all expired."""
        due = self._session.select(
            LIMITS, "wake_at <= ?", self._tx.now, order="wake_at", limit=_WAKE_BATCH
        )
        self._cache(row for row in due if row.id not in self._rows)
        return bool(due)

    def _cache(self, rows: Iterable[LimitRow]) -> None:
        for row in rows:
            self._rows[row.id], self._stored[row.id] = row, astuple(row)
            self.counts[row.id] = counts_in(row)

    def release(self, limits: Collection[str]) -> None:
        """Give back the places of runs that have ended."""
        self.load(need for each in set(limits) for need in needs_in(each))
        for each in limits:
            for need in needs_in(each):
                counts = self.counts[need.id]
                counts.running = max(0, counts.running - 1)

    def room(self, need: Need, ranking: int) -> int:
        room = self.counts[need.id].room(need.allowances, self.now)
        return max(0, room - (self.reserved.get(need.id, ranking) < ranking))

    def park(self, due: Sequence[JobRow]) -> None:
        """Put jobs on their waitlists. `due` must be in the order of starting."""
        lists: dict[tuple[int, int, str | None], WaitlistRow] = {}
        rows = []
        for job in due:
            if (waitlist := lists.get(name := (job.queue, job.ranking, job.limits))) is None:
                place = job.route, job.queue, job.ranking, job.limits or "", job.due_at, job.added
                waitlist = lists[name] = WaitlistRow(waitlist_of(job), *place)
            rows.append((*JOBS.key_of(job), State.PARKED, waitlist.id, None))
        self._session.update(JOBS, ["state", "waitlist", "wake_at"], rows)
        known = {row.id for row in self._session.get(WAITLISTS, [(w.id,) for w in lists.values()])}
        self._session.insert(WAITLISTS, [each for each in lists.values() if each.id not in known])

    def wake(self) -> bool:
        """Open waitlists for the room that the limits have. Return whether any may now fit."""
        wanted = {
            number: (limit_id, room)
            for limit_id, counts in self.counts.items()
            for number, gate in counts.gates.items()
            if (room := min(counts.room(gate.allowances, self.now), MAX_WOKEN))
        }
        most = max((room for _, room in wanted.values()), default=0)
        held: dict[int, list[WaitlistRow]] = {number: [] for number in wanted}
        for row in self._session.first_of_each(_AT_GATE, wanted, limit=most + 1, lock=Lock.NONE):
            held[row.gate].append(row)
        opened, emptied = [], False
        for number, (limit_id, room) in wanted.items():
            worst = self.reserved[limit_id] if room == 1 and number in self.watched else math.inf
            best = [
                row for row in sorted(held[number], key=_turn_key)[:room] if row.ranking <= worst
            ]
            opened += [(row.id, 0) for row in best]
            if len(best) == len(held[number]):
                del self.counts[limit_id].gates[number]
                emptied = True
        self._session.update(WAITLISTS, ["gate"], opened)
        return bool(opened) or emptied

    def save(self) -> None:
        """Write the limits back. One that has nothing to count is deleted."""
        new, changed, unused = [], [], []
        for limit_id, counts in self.counts.items():
            counts.forget_old(self.now)
            row, stored = self._rows[limit_id], self._stored.get(limit_id)
            if not (counts.running or counts.starts or counts.gates):
                unused += [(limit_id,)] if stored else []
                continue
            row.counts, row.wake_at = msgspec.json.encode(counts).decode(), self._wake_time(counts)
            self._tx.wake_at = min(self._tx.wake_at, row.wake_at or NEVER)
            if stored is None:
                new.append(row)
            elif astuple(row) != stored:
                changed.append((row.id, row.counts, row.wake_at))
        self._session.delete(LIMITS, unused)
        self._session.insert(LIMITS, new)
        self._session.update(LIMITS, ["counts", "wake_at"], changed)
        self._rows, self._stored, self.counts = {}, {}, {}

    def _wake_time(self, counts: Counts) -> int | None:
        times = [counts.opens_at(gate.allowances, self.now) for gate in counts.gates.values()]
        if counts.starts and not (counts.running or counts.gates):
            times.append(counts.starts[-1].last + counts.longest * MARGIN + 1e-5)
        earliest = min(filter(None, times), default=None)
        return None if earliest is None else math.ceil(earliest * SECOND)


def _turn_key(row: WaitlistRow) -> tuple[int, int, int, int]:
    return row.ranking, row.turn_at, row.turn_order, row.id


def _gate_of(row: WaitlistRow, need: Need) -> int:
    return digest(f"{need.id} {need.allowances} {row.queue}")


class _Waitlist:
    def __init__(self, row: WaitlistRow) -> None:
        self.row = row
        self.stored = astuple(row)
        self.needs = needs_in(row.limits)
        self.keyed = any(need.value for need in self.needs)
        self.jobs: deque[JobRow] = deque()
        self.has_more = False

    def follow_first_job(self) -> None:
        """Rank the waitlist by its first job, so that jobs without a `per` start in time order."""
        if self.jobs and not self.keyed:
            self.row.turn_at, self.row.turn_order = self.jobs[0].due_at, self.jobs[0].added


class Admission:
    """The parked jobs that fit their limits, in the order in which they are to start."""

    def __init__(
        self, tx: Transaction, limits: Limits, queues: Collection[int], tokens: int
    ) -> None:
        self._tx = tx
        self._limits = limits
        page = tokens + SPARE_WAITLISTS
        rows = tx.session.first_of_each(OPEN_WAITLISTS, queues, limit=page, lock=Lock.NONE)
        self.cut_short = False  # A waitlist has more jobs than were read, and they would come next.
        self.has_more = len(rows) >= page
        self.progressed = False
        self._lists = {row.id: _Waitlist(row) for row in sorted(rows, key=_turn_key)[:page]}
        limits.load(need for each in self._lists.values() for need in each.needs)
        self._read_jobs(tokens)
        self._heap = [(_turn_key(each.row), each) for each in self._lists.values() if each.jobs]
        heapq.heapify(self._heap)
        self._reserving: dict[_Waitlist, Need] = {}

    @property
    def jobs(self) -> Iterable[JobRow]:
        return (job for each in self._lists.values() for job in each.jobs)

    def _read_jobs(self, tokens: int) -> None:
        lists = self._lists.values()
        room = max((self._room(each) for each in lists), default=0)
        share = tokens // len(lists) + 1 if lists and all(each.keyed for each in lists) else tokens
        count = min(room, share) + 1
        for job in self._first_jobs(self._lists, count, Lock.SKIP):
            self._lists[job.waitlist or 0].jobs.append(job)
        for each in lists:
            each.has_more = len(each.jobs) == count
            due = (job for job in each.jobs if job.due_at <= self._tx.due_by)
            each.jobs = deque(sorted(due, key=lambda job: (job.due_at, job.added, job.number)))
            each.follow_first_job()

    def _first_jobs(self, ids: Collection[int], count: int, lock: Lock) -> list[JobRow]:
        return self._tx.session.first_of_each(PARKED_JOBS, ids, limit=count, lock=lock)

    def _room(self, waitlist: _Waitlist) -> int:
        return min(
            (self._limits.room(n, waitlist.row.ranking) for n in waitlist.needs), default=1000
        )

    def best(self) -> JobRow | None:
        """Return the job to start next.

        Waitlists that do not fit are closed at a gate meanwhile.
        """
        while self._heap:
            waitlist = self._heap[0][1]
            ranking = waitlist.row.ranking
            if not (full := [n for n in waitlist.needs if not self._limits.room(n, ranking)]):
                return waitlist.jobs[0]
            heapq.heappop(self._heap)
            counts, now = self._limits.counts, self._limits.now
            if not (taken := [n for n in full if not counts[n.id].room(n.allowances, now)]):
                self._yield_to_reservation(waitlist, full[0])
            elif self._reserve(waitlist, taken[0]):
                self._reserving[waitlist] = taken[0]
            else:
                self._close_at_gate(waitlist, taken[0])
        return None

    def advance(self, *, started: bool) -> None:
        """Move past the job that `best` returned. If it has `started`, count it in its limits."""
        waitlist = heapq.heappop(self._heap)[1]
        waitlist.jobs.popleft()
        if started:
            for need in waitlist.needs:
                counts = self._limits.counts[need.id]
                counts.start(need.allowances, self._limits.now)
                counts.last_ranking = waitlist.row.ranking
            if waitlist.keyed:  # Move the waitlist behind the other keys, so that keys take turns.
                waitlist.row.turn_at, waitlist.row.turn_order = self._tx.now, next_serial()
        waitlist.follow_first_job()
        if waitlist.jobs:
            heapq.heappush(self._heap, (_turn_key(waitlist.row), waitlist))
        elif waitlist.has_more:
            self.has_more = True
            self.cut_short |= started and not waitlist.keyed

    def _reserve(self, waitlist: _Waitlist, full: Need) -> bool:
        """Keep a job that needs several limits from starving, as each fills up in turn.

        While work of a lower priority occupies the `full` limit, the last place in each of the
        job's other limits is reserved for it. Return whether anything was reserved.
        """
        ranking, limits = waitlist.row.ranking, self._limits
        if limits.counts[full.id].last_ranking <= ranking or len(self._reserving) == MAX_RESERVING:
            return False
        # A rate may be spent for hours, which is too long to leave a place idle.
        for_long = limits.counts[full.id].opens_at(full.allowances, limits.now) is not None
        to_reserve = [
            need.id
            for need in waitlist.needs
            if need is not full
            and need.id not in limits.reserved
            and (not for_long or any(each.starts for each in need.allowances))
        ]
        limits.reserved |= dict.fromkeys(to_reserve, ranking)
        return bool(to_reserve)

    def _yield_to_reservation(self, waitlist: _Waitlist, reserved: Need) -> None:
        """Handle a waitlist that only another job's reservation is blocking.

        A reservation can lapse without any run ending, and then nothing would open the gate. So one
        waitlist of each gate stays open, and passes the room on once it is free.
        """
        if (number := _gate_of(waitlist.row, reserved)) in self._limits.watched:
            self._close_at_gate(waitlist, reserved)
        self._limits.watched[number] = reserved.id

    def _close_at_gate(self, waitlist: _Waitlist, full: Need) -> None:
        waitlist.row.gate, self.progressed = self._make_gate(waitlist.row, full), True

    def _make_gate(self, row: WaitlistRow, full: Need) -> int:
        gates, number = self._limits.counts[full.id].gates, _gate_of(row, full)
        gate = gates.setdefault(number, Gate(full.allowances, row.ranking))
        gate.worst_ranking = max(gate.worst_ranking, row.ranking)
        return number

    def close(self) -> None:
        """Write the waitlists back, once the jobs that have started have left them."""
        for waitlist, full in self._reserving.items():
            # Reservations are not stored. The waitlist stays open, and so renews its reservation in
            # every claim, for as long as that keeps other work out.
            gates = (g for n in waitlist.needs for g in self._limits.counts[n.id].gates.values())
            watched = any(need.id in self._limits.watched.values() for need in waitlist.needs)
            if watched or any(gate.worst_ranking > waitlist.row.ranking for gate in gates):
                self._make_gate(waitlist.row, full)  # Room at an empty gate also causes a claim.
            else:
                self._close_at_gate(waitlist, full)
        self.has_more |= bool(self._heap)
        drained = {id for id, each in self._lists.items() if not (each.jobs or each.has_more)}
        drained -= {job.waitlist for job in self._first_jobs(drained, 1, Lock.NONE)}
        self._tx.session.delete(WAITLISTS, [(each,) for each in drained])
        self.progressed |= bool(drained)
        changed = [
            (id, each.row.turn_at, each.row.turn_order, each.row.gate)
            for id, each in self._lists.items()
            if id not in drained and astuple(each.row) != each.stored
        ]
        self._tx.session.update(WAITLISTS, ["turn_at", "turn_order", "gate"], changed)
