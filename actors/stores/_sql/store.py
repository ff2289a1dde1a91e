"""All that the SQL stores share. A database adds its connections, its locks and a few phrases."""

import json
from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Set
from datetime import datetime, timedelta
from typing import Any, ClassVar, TypeVar

import attrs

from actors._codec.definition import dump_definition
from actors._codec.record import (
    CONTENT,
    MOVING,
    REMOVED,
    Record,
    from_record,
    micros,
    moment,
    moving_part,
    to_record,
)
from actors._model.enums import Outcome, Status
from actors._model.reports import Page, RunRecord, Stats
from actors._model.row import Row
from actors.stores._contract import (
    DueQuery,
    Found,
    HistoryQuery,
    Lacking,
    Member,
    Pruned,
    Store,
    TaskQuery,
    Wanted,
    Writes,
)
from actors.stores._sql import history as _sql_history, pruning as _sql_pruning
from actors.stores._sql.migration import NEVER, check_format
from actors.stores._sql.session import Session, Where, at_most, firsts, listed, readable

T = TypeVar("T")

TASKS = f"SELECT {', '.join(CONTENT)} FROM actors_tasks"
NODE_COLUMNS = tuple(attrs.fields_dict(Member))


_LACKED = "(code IN ? OR id IN ?)"
_RUNNABLE = f"NOT {_LACKED}"
_PENDING = "phase IN ('waiting', 'retrying')"


def _lacked(lacking: Lacking) -> tuple[str | None, str | None]:
    return (listed(lacking.code), listed(lacking.ids)) if lacking != Lacking() else (None, None)


class SqlStore(Store):
    LOCK: ClassVar[str] = ""
    """Ends a query, to lock its rows."""
    LOCK_FREE_ONES: ClassVar[str] = ""
    BY_RANK: ClassVar[str] = ""
    """Follows the table's name, where the planner has to be told of the index."""

    _name: str

    def __repr__(self) -> str:
        return f"<{self._name}>"

    @abstractmethod
    def _read(self, work: Callable[[Session], T]) -> T: ...

    @abstractmethod
    def _write(self, work: Callable[[Session], T], *, size: int = 0) -> T:
        """Do the work in a transaction, and again if it conflicts. It has about `size` rows."""

    @abstractmethod
    def _announce(self, session: Session, news: Collection[str]) -> None:
        """Let other processes know that this transaction changes tasks."""

    # Changing tasks

    def update(self, wanted: Wanted, decide: Callable[[Found], Writes]) -> None:
        size = len(wanted.ids) + 100_000 * len(wanted.selections)
        self._write(lambda session: self._update(session, wanted, decide), size=size)

    def _update(self, session: Session, wanted: Wanted, decide: Callable[[Found], Writes]) -> None:
        found = self._lock(session, wanted)
        # Taken now, because `decide` gives the rows that it reads this node's code.
        settled = {task_id: _settled_part(row) for task_id, row in found.rows.items()}
        self._save(session, settled, found.paused_groups, decide(found))

    def _lock(self, session: Session, wanted: Wanted) -> Found:
        paused = session.fetch(
            "SELECT name, format FROM actors_meta LEFT JOIN actors_paused_groups ON TRUE"
        )
        check_format(paused[0][1], self._name)  # a newer node may have upgraded it since the open
        # Selections first and in order: they wait, and must hold nothing that others wait for.
        records = []
        for each in wanted.selections:
            where = Where("TRUE").also("task_group = ?", each.group).also("app = ?", each.app)
            records += session.fetch(
                f"{TASKS} {where.sql} ORDER BY id {self.LOCK}", *where.parameters
            )
        lock = f"ORDER BY id {self.LOCK}" if wanted.wait else self.LOCK_FREE_ONES
        records += session.fetch(f"{TASKS} WHERE id IN ? {lock}", listed(wanted.ids))
        rows = {row.id: row for row in map(from_record, records)}
        busy = []
        if lock and not wanted.wait and (absent := set(wanted.ids) - rows.keys()):
            busy = session.fetch("SELECT id FROM actors_tasks WHERE id IN ?", listed(absent))
        return Found(rows, firsts(paused) - {None}, firsts(busy))

    def _save(
        self, session: Session, settled: Mapping[str, object], paused: Set[str], writes: Writes
    ) -> None:
        new, edited, moved = [], [], []
        for row in writes.saved:
            if (old := settled.get(row.id)) is None:
                new.append(to_record(row))
            elif _settled_part(row) == old:
                moved.append((row.id, *moving_part(row)))
            else:
                edited.append(to_record(row))
        if new:
            session.insert("actors_tasks", Record._fields, sorted(new))
        if edited:
            session.update_tasks(Record._fields[1:], edited)
        if moved:
            session.update_tasks(MOVING, moved)
        if writes.runs:
            _sql_history.record(session, writes.runs)
        if writes.deleted:
            _sql_pruning.delete_tasks(session, writes.deleted, self.LOCK_FREE_ONES)
        for name in writes.paused_groups - paused:
            session.execute("INSERT INTO actors_paused_groups VALUES (?)", name)
        for name in paused - writes.paused_groups:
            session.execute("DELETE FROM actors_paused_groups WHERE name = ?", name)
        if writes.saved or writes.deleted:
            self._announce(session, writes.news)

    # Finding tasks

    def get(self, ids: Collection[str]) -> dict[str, Row]:
        return {row.id: row for row in self._rows(Where("id IN ?", listed(ids)))}

    def find(self, query: TaskQuery) -> list[Row]:
        where = Where(f"phase <> '{REMOVED}'")
        where.also("id > ?", query.after).also("task_group = ?", query.group)
        where.also("search LIKE ? ESCAPE '!'", query.search and _containing(query.search))
        if query.failing:
            where.also("failures > 0")
        now, lacked = micros(query.now), _lacked(query.lacking)
        match query.status:
            case Status.MISSING if query.lacking == Lacking():
                return []
            case Status.MISSING:
                where.also(_PENDING).also(_LACKED, *lacked)
            case Status.QUEUED:
                where.also("phase = 'waiting' AND available_at <= ?", now).also(_RUNNABLE, *lacked)
            case Status.WAITING:  # most rows match, so the + 0 keeps to the order of ids
                where.also("phase = 'waiting' AND available_at + 0 > ?", now)
                where.also(_RUNNABLE, *lacked)
            case Status.RETRYING:
                where.also("phase = 'retrying'").also(_RUNNABLE, *lacked)
            case Status():
                where.also("phase = ?", query.status.value)
        return self._rows(where, "id", query.limit)

    def due(self, query: DueQuery) -> list[Row]:
        where = Where("available_at <= ?", micros(query.by)).also(
            _RUNNABLE, *_lacked(query.lacking)
        )
        where.also("task_group = ?", query.group)
        where.also(
            "NOT task_group IN ?", listed(query.except_groups) if query.except_groups else None
        )
        if query.share is not None:
            # Not `=`, of which PostgreSQL expects so few rows that it would rather sort them all.
            where.also("abs(added % ? - ?) < 1", query.share.of, query.share.index)
        # The index by rank also holds what is not due, so it only pays where there is a choice.
        due = f"SELECT 1 FROM actors_tasks {where.sql} ORDER BY available_at {at_most(query.limit)}"
        [(count,)] = self._fetch(f"SELECT count(*) FROM ({due}) AS due", *where.parameters)
        if count != query.limit:
            return self._rows(where, "available_at", query.limit) if count else []
        where.also(f"available_at < {NEVER}")
        return self._rows(where, "priority DESC, available_at, added", query.limit, self.BY_RANK)

    def upcoming(self, after: datetime, lacking: Lacking, limit: int | None) -> list[Row]:
        where = Where("available_at > ?", micros(after)).also(_RUNNABLE, *_lacked(lacking))
        return self._rows(where, "available_at", limit)

    def running(self) -> list[Row]:
        return self._rows(Where(f"phase IN ('running', '{REMOVED}')"))

    def paused_groups(self) -> Set[str]:
        return firsts(self._fetch("SELECT name FROM actors_paused_groups"))

    def count(self, now: datetime, lacking: Lacking) -> Stats:
        def by_phase(where: Where) -> Counter[str]:
            sql = f"SELECT phase, count(*) FROM actors_tasks {where.sql} GROUP BY phase"
            return Counter(dict(self._fetch(sql, *where.parameters)))

        tasks = by_phase(Where("TRUE"))
        due = Where("available_at <= ? AND phase || '' = 'waiting'", micros(now)).also(
            _RUNNABLE, *_lacked(lacking)
        )
        [(queued,)] = self._fetch(f"SELECT count(*) FROM actors_tasks {due.sql}", *due.parameters)
        missing = Counter[str]()
        if lacking != Lacking():
            missing = by_phase(Where(_PENDING).also(_LACKED, *_lacked(lacking)))
        tasks -= missing + Counter(waiting=queued)
        tasks.update(queued=queued, missing=missing.total())
        runs = dict(self._fetch("SELECT outcome, count(*) FROM actors_runs GROUP BY outcome"))
        return Stats(
            {status: tasks[status] for status in Status},
            {outcome: runs.get(outcome, 0) for outcome in Outcome},
        )

    def _rows(
        self, where: Where, order: str | None = None, limit: int | None = None, index: str = ""
    ) -> list[Row]:
        order = f"ORDER BY {order}" if order else ""
        records = self._fetch(
            f"{TASKS} {index} {where.sql} {order} {at_most(limit)}", *where.parameters
        )
        return [from_record(record) for record in records]

    def _fetch(self, sql: str, *parameters: object) -> list[Any]:
        return self._read(lambda session: session.fetch(sql, *parameters))

    # History

    def history(self, query: HistoryQuery) -> Page[RunRecord]:
        return self._read(lambda session: _sql_history.history(session, query))

    def activity(self, since: datetime, step: timedelta) -> Mapping[tuple[int, Outcome], int]:
        return self._read(lambda session: _sql_history.activity(session, since, step))

    def prune(self, before: datetime) -> Pruned:
        cutoff, lock = micros(before), self.LOCK_FREE_ONES
        # Mostly there is nothing to do, and finding that out needs no lock.
        if not self._read(lambda session: _sql_pruning.is_needed(session, cutoff)):
            return Pruned()
        return self._write(lambda session: _sql_pruning.take_step(session, cutoff, lock))

    # Nodes

    def check_in(self, member: Member) -> None:
        times = map(micros, (member.started_at, member.last_seen, member.expires_at))
        values = (member.identity, member.name, *times, listed(member.lacks))
        sql = (
            f"INSERT INTO actors_nodes ({', '.join(NODE_COLUMNS)}) VALUES (?, ?, ?, ?, ?, ?) "
            "ON CONFLICT (identity) DO UPDATE SET last_seen = excluded.last_seen, "
            "expires_at = excluded.expires_at, lacks = excluded.lacks"
        )
        self._write(lambda session: session.execute(sql, *values))

    def check_out(self, identity: str) -> None:
        sql = "DELETE FROM actors_nodes WHERE identity = ?"
        self._write(lambda session: session.execute(sql, identity))

    def members(self) -> list[Member]:
        nodes = self._fetch(f"SELECT {', '.join(NODE_COLUMNS)} FROM actors_nodes")
        return list(readable(_load_member, nodes))


def _settled_part(row: Row) -> object:
    return row.order, dump_definition(row.definition), row.schedule, row.data, row.state


def _load_member(
    identity: str, name: str, started: int, seen: int, expires: int, lacks: str
) -> Member:
    times = moment(started), moment(seen), moment(expires)
    return Member(str(identity), str(name), *times, list(map(str, json.loads(lacks))))


def _containing(text: str) -> str:
    return "%{}%".format(text.replace("!", "!!").replace("%", "!%").replace("_", "!_"))
