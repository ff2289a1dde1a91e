"""The queries for tasks."""

from collections import Counter
from collections.abc import Collection, Set
from datetime import datetime

from actors._codec.record import REMOVED, micros
from actors._model.entries import FIRST_TASK_ID
from actors._model.enums import Status
from actors._model.routing import ALL_GROUPS, ENTRY_GROUP, Routing
from actors._model.row import Row
from actors.stores._contract import DueQuery, Lacking, TaskQuery
from actors.stores._sql.session import Query, Session, at_most
from actors.stores._sql.tasks import (
    HIDDEN,
    NEVER,
    TIMED,
    in_group,
    lacked,
    load_rows,
    paused_groups,
    routed,
    runnable,
    select,
)

_PENDING = "phase IN ('waiting', 'queued', 'retrying')"
_TASK = f"phase <> '{HIDDEN}'"
_UNTIMED = (
    f"phase IN ('waiting', 'queued', 'retrying', 'running', 'paused', 'suspended', 'retired', "
    f"'{REMOVED}') "
    f"AND available_at = {NEVER}"
)


class Reading:
    """Queries on one connection, by the groups that were paused when it was made."""

    def __init__(self, session: Session, paused: Set[str] | None = None) -> None:
        self._session = session
        self._paused = paused_groups(session) if paused is None else paused

    def get(self, ids: Collection[str]) -> list[Row]:
        query = self._session.query()
        return self._rows(query.also(query.among("id", ids)))

    def running(self) -> list[Row]:
        return self._rows(self._session.query().also(f"phase IN ('running', '{REMOVED}')"))

    def find(self, wanted: TaskQuery) -> list[Row]:
        query = in_group(self._session.query(), wanted.group)
        query.also(f"phase NOT IN ('{REMOVED}', '{HIDDEN}')")
        # Either bound passes over the entries at one step.
        query.compare("id", ">" if wanted.after else ">=", wanted.after or FIRST_TASK_ID)
        if wanted.search:
            query.also(f"search LIKE {query.value(_containing(wanted.search))} ESCAPE '!'")
        if wanted.failing:
            query.also("failures > 0")
        if wanted._declared:
            query.also("id IN (SELECT id FROM actors_tasks WHERE app IS NOT NULL)")
        if wanted.status is not None:
            self._with_status(query, wanted.status, wanted.now, wanted.lacking)
        return self._rows(query, "id", wanted.limit)

    def entries(self, prefix: str, limit: int) -> list[Row]:
        query = self._session.query().compare("id", ">=", prefix)
        return self._rows(query.compare("id", "<", f"{prefix.rstrip()}!"), "id", limit)

    def count(self, now: datetime, lacking: Lacking) -> dict[Status, int]:
        def by_phase(query: Query) -> Counter[str]:
            sql = f"SELECT phase, count(*) FROM actors_tasks {query.where} GROUP BY phase"
            return Counter(dict(self._session.fetch(sql, query)))

        def with_status(status: Status) -> Counter[str]:
            return by_phase(self._with_status(self._session.query(), status, now, lacking))

        # These statuses are no phase: their tasks are counted under another, and moved here.
        moved = {Status.QUEUED: with_status(Status.QUEUED)}
        if lacking != Lacking():
            moved[Status.MISSING] = with_status(Status.MISSING)
        if self._paused:
            query = self._session.query()
            moved[Status.PAUSED] = by_phase(query.also(self._paused_with_group(query)))
        counts = by_phase(self._session.query())
        for status, phases in moved.items():
            counts -= phases
            counts[status] += phases.total()
        return {status: counts[status] for status in Status}

    def due(self, wanted: DueQuery, lock: str = "", routing: Routing = ALL_GROUPS) -> list[Row]:
        def matching() -> Query:
            query = routed(self._with_time("<=", wanted.by, wanted.lacking), routing)
            if wanted.except_groups:
                query.also(f"NOT {query.among('task_group', wanted.except_groups)}")
            return query.compare("task_group", "=", wanted.group)

        rows: list[Row] = []
        # Tasks of priority 0, which most are, have no entry in the index by rank.
        for priorities, order in [
            ("priority <> 0 AND priority > 0", "priority DESC, available_at, added"),
            ("priority = 0", "available_at, added"),
            ("priority <> 0 AND priority < 0", "priority DESC, available_at, added"),
        ]:
            if (left := None if wanted.limit is None else wanted.limit - len(rows)) != 0:
                rows += self._rows(matching().also(priorities), order, left, lock)
        return rows

    def upcoming(self, after: datetime, lacking: Lacking, limit: int | None) -> list[Row]:
        rows = self._rows(self._with_time(">", after, lacking).also(_TASK), "available_at", limit)
        if (left := limit and limit - len(rows)) != 0:
            untimed = runnable(self._session.query(), lacking).also(_UNTIMED)
            rows += self._rows(untimed, limit=left)
        return rows

    def _with_time(self, operator: str, time: datetime, lacking: Lacking) -> Query:
        query = runnable(self._session.query(), lacking).also(TIMED)
        if self._paused:
            by_hand = f"manual_at IS NOT NULL AND manual_at {operator} {query.value(micros(time))}"
            query.also(f"(NOT {query.among('task_group', self._paused)} OR {by_hand})")
        return query.compare("available_at", operator, micros(time))

    def _with_status(self, query: Query, status: Status, now: datetime, lacking: Lacking) -> Query:
        match status:
            case Status.PAUSED if self._paused:
                return query.also(f"(phase = 'paused' OR {self._paused_with_group(query)})")
            case Status.MISSING:
                query.also(_PENDING).also(lacked(query, lacking))
            case Status.QUEUED:  # it keeps to the index by time, since few rows are due
                phase = query.unindexed("phase")
                due = f"{phase} = 'waiting' AND {TIMED} AND available_at <= {micros(now)}"
                runnable(query, lacking).also(f"({due} OR phase = 'queued')")
            case Status.WAITING:  # most rows match, so the + 0 keeps to the order of ids
                runnable(query, lacking).also("phase = 'waiting'")
                query.compare("available_at + 0", ">", micros(now))
            case Status.RETRYING:
                runnable(query, lacking).also("phase = 'retrying'")
            case _:
                return query.compare("phase", "=", status.value)
        return (
            query.also(f"NOT {query.among('task_group', self._paused)}") if self._paused else query
        )

    def _paused_with_group(self, query: Query) -> str:
        return f"({_PENDING} AND {query.among('task_group', self._paused)})"

    def _rows(
        self, query: Query, order: str = "", limit: int | None = None, lock: str = ""
    ) -> list[Row]:
        return load_rows(select(self._session, query, order, limit, lock), self._paused)


def list_unfinished(session: Session, limit: int) -> list[tuple[str, str]]:
    names = "SELECT id, task_group FROM actors_tasks"
    found = session.fetch(
        f"{names} WHERE {TIMED} AND {_TASK} ORDER BY available_at {at_most(limit)}"
    )
    if left := limit - len(found):
        found += session.fetch(f"{names} WHERE {_UNTIMED} AND phase <> '{REMOVED}' LIMIT {left}")
    return [(str(task_id), str(group)) for task_id, group in found]


def list_groups(session: Session, limit: int) -> list[str]:
    """One seek in the index for each. That leaves out the default group, which is always listed."""
    names = [""]
    while len(names) <= limit:
        query = session.query().also("task_group <> 'default'")
        query.compare("task_group", ">", names[-1])
        found = session.fetch(
            f"SELECT task_group FROM actors_tasks {query.where} ORDER BY task_group LIMIT 1", query
        )
        if not found:
            break
        names.append(str(found[0][0]))
    return ["default", *(name for name in names[1:] if name != ENTRY_GROUP)]


def _containing(text: str) -> str:
    return "%{}%".format(text.replace("!", "!!").replace("%", "!%").replace("_", "!_"))
