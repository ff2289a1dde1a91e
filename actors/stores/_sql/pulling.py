"""Finding and locking the rows that a node asks for, inside its transaction.

It goes lane by lane, so that rows which the node cannot start cost nothing, however many they are.
"""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence, Set
from datetime import datetime
from typing import Any, ClassVar, NamedTuple

from actors._codec.lane import lane_of
from actors._codec.record import from_record, micros, moment, unreadable_part
from actors._model.row import Row
from actors._values import EARLIEST
from actors.stores._contract import DueQuery, Pull, Pulled
from actors.stores._sql.queries import Reading
from actors.stores._sql.session import Query, Session
from actors.stores._sql.tasks import NEVER, TIMED, load_rows, routed, runnable, select

MAX_LANES = 500
"""With more, visiting each costs more than passing over rows, and one query ranks them all."""

MAX_ADVANCES = 1000

LOCKED_RETRY = 200_000
"""Microseconds until due rows that another transaction has are looked at again."""

MAX_LANES_RECHECK = 5
"""Seconds for which a store that has too many lanes is taken to stay so."""


class Lane(NamedTuple):
    number: int
    group: str
    token_group: str
    priority: int
    first_due: int


class KnownLanes:
    """What a store remembers from one pull to the next."""

    def __init__(self) -> None:
        self.samples: dict[int, Sequence[Any]] = {}  # a record of each, without data and state
        self.numbers: Sequence[int] = ()  # for a database that walks them faster if it knows them
        self.too_many_until = -math.inf


class Pulling(ABC):
    """One pull. A database adds the two statements that walk its index by lane."""

    SKIP_LOCKED: ClassVar[str] = ""

    def __init__(self, session: Session, pull: Pull, paused: Set[str], known: KnownLanes) -> None:
        self._session = session
        self._pull = pull
        self._by = micros(pull.by)
        self._paused = paused
        self._known = known
        self.rows: dict[str, Row] = {}
        self.pulled = Pulled()

    @abstractmethod
    def _heads(self, limit: int) -> list[tuple[Any, Any]]:
        """Each lane, with its earliest `available_at`."""

    @abstractmethod
    def _lock_best(self, lanes: Sequence[Lane], limit: int) -> list[Any]:
        """The records of the best due rows of these lanes, by the lanes' priorities."""

    def run(self) -> None:
        pull, pulled, lanes = self._pull, self.pulled, self._due_lanes()
        advancing = [] if pull.advance_since is None else self._lock_advancing(pull.advance_since)
        # Rows that may only need advancing must not use up the limit.
        extra = sum(bool(row.occurrences) for row in advancing)
        for group in (None, *pull.group_limits):
            if limit := min(pull.limit, pull.group_limits[group]) if group else pull.limit:
                found = self._lock_pool(lanes, group, limit + extra)
                pulled.more |= len(found) >= limit + extra
        if not pull.limit:
            pulled.more = True
        elif self._paused:
            pulled.more |= len(self._lock_manual()) == pull.limit
        if not pulled.more or pull.count_to or pull.advance_since is not None:
            self._look_ahead(lanes)
        if len(advancing) == MAX_ADVANCES:
            pulled.more, pulled.next_at = True, pull.by

    def _due_lanes(self) -> list[Lane] | None:
        """Those that this node can run, as its code ranks them. `None` if there are too many."""
        if time.monotonic() < self._known.too_many_until:
            return None
        if len(heads := self._heads(MAX_LANES + 1)) > MAX_LANES:
            self._known.too_many_until = time.monotonic() + MAX_LANES_RECHECK
            return None
        sampled = list(self._sampled(heads))
        self._pull._lay_code_over([row for _, row in sampled if row is not None])
        lanes, lacking = [], self._pull.lacking
        for lane, row in sampled:
            if row is not None:
                if row.definition.code.name in lacking.code or lane.number in lacking._lanes:
                    continue
                lane = Lane(lane.number, row.group, row._token_group, row.priority, lane.first_due)
            runs = lane.group not in self._paused and self._pull.runs_group(lane.group)
            if runs and lane.first_due <= self._by:
                lanes.append(lane)
        return lanes

    def _sampled(self, heads: Iterable[tuple[Any, Any]]) -> Iterator[tuple[Lane, Row | None]]:
        """The lanes to look at, each with a row that stands for it, unless that is damaged."""
        samples, everything = self._known.samples, self._pull.advance_since is EARLIEST
        if len(samples) > 4 * MAX_LANES:
            samples.clear()
        for number, first_due in heads:
            usable = type(number) is int and isinstance(first_due, int | float)
            usable = usable and number not in self._pull.lacking._lanes
            # A new lane is looked at before it is due, so that its code is imported in time.
            if not (usable and (first_due <= self._by or number not in samples or everything)):
                continue
            for record in [samples[number]] if number in samples else self._sample(number):
                *_, group, priority = record
                lane = Lane(
                    number, group, group, priority if type(priority) is int else 0, first_due
                )
                if lane_of(row := from_record(record)) == number:
                    if unreadable_part(row) is None:  # or it may be mended
                        samples[number] = record
                    yield lane, row
                else:
                    yield lane, None

    def _sample(self, lane: int) -> list[Sequence[Any]]:
        query = self._session.query().compare("lane", "=", lane)
        return self._session.fetch(
            "SELECT id, added, definition, schedule, NULL, NULL, progress, task_group, priority "
            f"FROM actors_tasks {query.where} ORDER BY available_at, added LIMIT 1",
            query,
        )

    def _lock_pool(self, lanes: list[Lane] | None, group: str | None, limit: int) -> list[Row]:
        """The best rows of a group that has a limit, or of all the groups that have none."""
        pull, others = self._pull, () if group else self._pull.group_limits.keys()
        if lanes is None:
            query = DueQuery(
                by=pull.by, lacking=pull.lacking, group=group, except_groups=others, limit=limit
            )
            reading = Reading(self._session, self._paused)
            return self._keep(reading.due(query, self.SKIP_LOCKED, pull._routing))
        pool = [
            lane
            for lane in lanes
            if group in (None, lane.token_group) and lane.token_group not in others
        ]
        return self._keep(load_rows(self._lock_best(pool, limit), self._paused)) if pool else []

    def _lock_advancing(self, since: datetime) -> list[Row]:
        query = self._runnable().compare("advance_at", ">=", micros(since))
        if self._paused:
            query.also(f"NOT {query.among('task_group', self._paused)}")
        query.compare("advance_at", "<=", self._by)
        return self._lock(query, "advance_at", MAX_ADVANCES)

    def _lock_manual(self) -> list[Row]:
        """`run_now` starts a task although its group is paused."""
        query = self._runnable().compare("manual_at", "<=", self._by)
        if full := [group for group, limit in self._pull.group_limits.items() if not limit]:
            query.also(f"NOT {query.among('task_group', full)}")
        return self._lock(query, "manual_at", self._pull.limit)

    def _look_ahead(self, lanes: list[Lane] | None) -> None:
        pull, pulled, query = self._pull, self.pulled, self._runnable()
        if lanes is None:
            query.also(TIMED).also(f"NOT {query.among('task_group', self._paused)}")
        else:
            query.also(query.among_numbers("lane", [lane.number for lane in lanes]))
        by, count_to = query.value(self._by), max(pull.count_to, len(self.rows) + 1)
        due = f"{query.where} AND available_at <= {by} LIMIT {query.value(count_to)}"
        soonest = ", ".join(
            f"(SELECT {column} FROM actors_tasks WHERE {column} > {by} AND {column} < {NEVER} "
            f"AND {column} <> {NEVER} ORDER BY {column} LIMIT 1)"
            for column in ("available_at", "advance_at", "manual_at")
        )
        [(waiting, *times)] = self._session.fetch(
            f"SELECT (SELECT count(*) FROM (SELECT 1 FROM actors_tasks {due}) AS due), {soonest}",
            query,
        )
        if waiting < count_to or pull.count_to:
            pulled.waiting = waiting
        # Rows that were due and not handed over are locked, unless a full group accounts for them.
        full = 0 in pull.group_limits.values()
        if self.SKIP_LOCKED and waiting > len(self.rows) and not (pulled.more or full):
            times.append(self._by + LOCKED_RETRY)
        if times := [each for each in times if each is not None]:
            pulled.next_at = moment(math.ceil(min(times)))

    def _due(self) -> Query:
        """The conditions for due rows within a lane that this node can run."""
        query = self._session.query().compare("available_at", "<=", self._by)
        ids = self._pull.lacking.ids
        return query.also(f"NOT {query.among('id', ids)}") if ids else query

    def _runnable(self) -> Query:
        return routed(runnable(self._session.query(), self._pull.lacking), self._pull._routing)

    def _lock(self, query: Query, order: str, limit: int) -> list[Row]:
        records = select(self._session, query, order, limit, self.SKIP_LOCKED)
        return self._keep(load_rows(records, self._paused))

    def _keep(self, rows: list[Row]) -> list[Row]:
        for row in rows:
            self.rows[row.id] = row
        return rows
