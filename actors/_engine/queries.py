"""The queries for lists and counts of tasks."""

import sys
from collections import Counter
from collections.abc import Collection, Iterator
from typing import NamedTuple

from actors._db.session import Session, TaskId, clauses
from actors._db.tables import R, Row
from actors._engine import history
from actors._engine.settling import FINISHED, REMOVED
from actors._engine.views import read_groups
from actors._model.enums import Outcome, Status

FEW = 2000
"""Up to this many matches are read from a filter's index and sorted.

If there are more, the table is scanned in the order of ids.
"""

_RANGES = [
    ("queued", "phase = 'waiting' AND phase_at <= {now}"),
    ("waiting", "phase = 'waiting' AND phase_at > {now}"),
    ("waiting", "phase = 'waiting' AND phase_at IS NULL"),
    *((each, f"phase = '{each}'") for each in ("retrying", "paused", "suspended", "retired")),
    *((each, f"phase = '{each}'") for each in FINISHED),
]
_LAST_CHARACTER = chr(sys.maxunicode)
_PENDING = "phase IN ('waiting', 'retrying')"
UNFINISHED = "phase IN ('waiting', 'retrying', 'paused', 'suspended', 'retired')"
_RUNNING = "SELECT task_id FROM actors_jobs WHERE state = 'running'"

Condition = tuple[str, list[object]]


class TaskFilter(NamedTuple):
    """Which tasks a list, a count or a bulk operation applies to."""

    group: str | None = None
    status: Status | None = None
    search: str | None = None  # The text must have been through `folded`.
    name: str | None = None  # A search that leaves out the text of commands.
    failing: bool = False
    has_error: bool = False
    declared: bool = False
    task: str | None = None
    error: str | None = None  # This text must have been through `folded` too.
    kind: int | None = None
    root: str | None = None
    actor: str | None = None
    addressed: bool | None = None
    ids: list[str] | None = None
    prefix: str | None = None
    since: int | None = None
    until: int | None = None
    watched: bool = False  # Only the tasks that have `overdue_after`.
    after: str | None = None
    limit: int | None = None

    @property
    def is_by_error(self) -> bool:
        return bool(self.failing or self.has_error or self.error or self.kind)


def any_filter(wanted: TaskFilter) -> bool:
    return wanted != TaskFilter()


class _OverriddenCount(Row):
    """A count of tasks whose status is not their stored phase."""

    phase: str
    due: bool
    running: bool
    paused: bool
    tasks: int


class TaskQueries:
    """Finds and counts tasks by filter.

    A task's status is its stored phase, unless a run, a paused group or missing code overrides it.
    """

    def __init__(self, session: Session, now: int, lacking: Collection[str]) -> None:
        self.session = session
        self.now = now
        self.lacking = list(lacking)
        self._paused = [name for name, row in read_groups(session).items() if row.pause is not None]

    def find(self, wanted: TaskFilter) -> list[str]:
        """Return the sorted ids of the matching tasks."""
        if wanted.status is Status.MISSING and not self.lacking:
            return []
        where, values = _all_of(self._conditions(wanted))
        indexed = wanted.status, wanted.declared, wanted.watched, wanted.root, wanted.actor
        selective = any(indexed) or wanted.kind
        if wanted.limit is None or selective or wanted.group not in (None, "default"):
            limit = None if wanted.limit is None else max(FEW, wanted.limit)
            ids = self._ids(f"{where} {clauses('', limit)}", values)
            if limit is None or len(ids) < limit:
                return sorted(ids)[: wanted.limit]
            where = where.replace("phase", self.session.unindexed("phase"), 1)
            where = where.replace("error_kind =", "error_kind + 0 =")
        ids = []
        for span, bounds in self._id_ranges(wanted):
            ids += self._ids(f"{where} AND {span} {clauses('id', wanted.limit)}", values + bounds)
            if len(ids) >= (wanted.limit or 0):
                break
        return ids[: wanted.limit]

    def _id_ranges(self, wanted: TaskFilter) -> Iterator[Condition]:
        """Yield the ranges of ids to scan.

        If addressed actors are not wanted, the ranges skip each class that has many actors and
        calls.
        """
        start = ""
        for name in sorted(actor_classes(self.session)) if wanted.addressed is False else ():
            first, past = f"{name}.", f"{name}0"  # The ids begin "Class.method/" or "Class/".
            sql = f"SELECT 1 FROM actors_tasks WHERE id >= ? AND id < ? LIMIT 1 OFFSET {FEW}"
            if self.session.fetch(sql, first, past):
                yield "id >= ? AND id < ?", [start, first]
                start = past
        yield ("id >= ?", [start]) if start else ("TRUE", [])

    def rows(
        self, kind: type[R], wanted: TaskFilter, also: str = "TRUE", limit: int | None = None
    ) -> list[R]:
        """Read the columns of `kind` for the matching tasks, in no order."""
        where, values = _all_of(self._conditions(wanted))
        source = f"actors_tasks WHERE {where} AND {also} {clauses('', limit)}"
        return self.session.rows(kind, source, *values)

    def among(self, ids: Collection[str], wanted: TaskFilter) -> list[str]:
        """Return which of `ids` match. The inner LIMIT keeps the database off a filter's index."""
        where, values = _all_of(self._conditions(wanted))
        chosen = f"(SELECT * FROM actors_tasks WHERE id IN ? LIMIT {len(ids)}) AS chosen"
        found = self.session.rows(TaskId, f"{chosen} WHERE {where}", list(ids), *values)
        return [row.id for row in found]

    def _ids(self, where: str, values: list[object]) -> list[str]:
        return [row.id for row in self.session.rows(TaskId, f"actors_tasks WHERE {where}", *values)]

    def _conditions(self, wanted: TaskFilter) -> list[Condition]:
        conditions = self._with_status(wanted.status) if wanted.status else []
        conditions.append((f"{self.session.unindexed('phase')} <> '{REMOVED}'", []))
        if wanted.group is not None:  # The index leaves the default group out.
            other = "" if wanted.group == "default" else "AND task_group <> 'default'"
            conditions.append((f"task_group = ? {other}", [wanted.group]))
        compared = {
            "id > ?": wanted.after,
            "id IN ?": wanted.ids,
            "id >= ?": wanted.prefix,
            "id <= ?": wanted.prefix and wanted.prefix + _LAST_CHARACTER,
            "error_kind = ?": wanted.kind,
            "root = ?": wanted.root,
            "actor = ? AND actor <> id": wanted.actor,
            "last_run >= ?": wanted.since,
            "last_run < ?": wanted.until,
            "error LIKE ? ESCAPE '!'": wanted.error and f"%{_escaped(wanted.error)}%",
        }
        conditions += [(text, [value]) for text, value in compared.items() if value is not None]
        # Also match "Class.method". In ASCII, "/" follows ".".
        if (name := wanted.task) is not None:
            conditions.append(
                ("(code = ? OR code > ? AND code < ?)", [name, f"{name}.", f"{name}/"])
            )
        for part in filter(None, (wanted.search, wanted.name)):
            conditions.append(("search LIKE ? ESCAPE '!'", [f"%{_escaped(part)}%"]))
        if wanted.name:  # `search` holds the id, the code's name and then any command line.
            in_id = [f"%{_escaped(wanted.name)}%\ncommand:%", "command:%"]
            conditions.append(("(search LIKE ? ESCAPE '!' OR code NOT LIKE ?)", [*in_id]))
        flags = {
            "failures > 0": wanted.failing,
            "error IS NOT NULL": wanted.is_by_error,  # This condition lets a partial index apply.
            "error_kind IS NOT NULL": wanted.has_error or wanted.error,
            "app IS NOT NULL": wanted.declared,
            "actor IS NULL": wanted.addressed is False,
            "actor = id": wanted.addressed,
            "check_at IS NOT NULL": wanted.watched,
        }
        return conditions + [(condition, []) for condition, is_set in flags.items() if is_set]

    def _with_status(self, status: Status) -> list[Condition]:
        if status is Status.RUNNING:
            return [("id IN ?", [[task_id for (task_id,) in self.session.fetch(_RUNNING)]])]
        idle: Condition = (f"id NOT IN ({_RUNNING})", [])
        match status:
            case Status.PAUSED if self._paused:
                held = f"(phase = 'paused' OR {_PENDING} AND task_group IN ?)"
                return [(held, [self._paused]), idle]
            case Status.MISSING:
                return [(f"{_PENDING} AND needs IN ?", [self.lacking]), *self._unpaused(), idle]
            case Status.QUEUED:
                due: Condition = ("phase = 'waiting' AND phase_at <= ?", [self.now])
                return [due, *self._runnable_here(), idle]
            case Status.WAITING:
                later = "phase = 'waiting' AND (phase_at > ? OR phase_at IS NULL)"
                return [(later, [self.now]), *self._runnable_here(), idle]
            case Status.RETRYING:
                return [("phase = 'retrying'", []), *self._runnable_here(), idle]
        return [(f"phase = '{status.value}'", []), idle]

    def _unpaused(self) -> list[Condition]:
        return [("NOT task_group IN ?", [self._paused])] if self._paused else []

    def _runnable_here(self) -> list[Condition]:
        has_code: list[Condition] = [("NOT needs IN ?", [self.lacking])] if self.lacking else []
        return self._unpaused() + has_code

    def count(self, wanted: TaskFilter) -> dict[Status, int]:
        where, values = _all_of(self._conditions(wanted) if any_filter(wanted) else [("TRUE", [])])
        due, counts = f"phase_at <= {self.now:d}", Counter[str]()
        if any_filter(wanted):
            name = f"CASE WHEN phase = 'waiting' AND {due} THEN 'queued' ELSE phase END"
            sql = f"SELECT {name}, count(*) FROM actors_tasks WHERE {where} GROUP BY 1"
        else:  # A range of the index for each phase is twice as fast as grouping.
            sql = " UNION ALL ".join(
                f"SELECT '{name}', count(*) FROM actors_tasks WHERE {each.format(now=self.now)}"
                for name, each in _RANGES
            )
        for phase, count in self.session.fetch(sql, *values):
            counts[phase] += count
        for row in self._overridden(where, values):
            stored = "queued" if row.phase == "waiting" and row.due else row.phase
            shown = "running" if row.running else "paused" if row.paused else "missing"
            moved = min(counts[stored], row.tasks)
            counts[stored] -= moved
            counts[shown] += moved
        return {status: counts[status] for status in Status}

    def count_runs(self, wanted: TaskFilter) -> dict[Outcome, int]:
        if not any_filter(wanted):
            return history.count(self.session)
        where, values = _all_of(self._conditions(wanted))
        tasks = f"(SELECT id AS wanted FROM actors_tasks WHERE {where}) AS tasks"
        runs = f"{tasks} JOIN actors_attempts ON task_id = wanted"
        sql = f"SELECT outcome, count(*) FROM {runs} GROUP BY 1"
        counts = dict(self.session.fetch(sql, *values))
        return {outcome: counts.get(outcome.value, 0) for outcome in Outcome}

    def _overridden(self, among: str, its_values: list[object]) -> list[_OverriddenCount]:
        running = [task_id for (task_id,) in self.session.fetch(_RUNNING)]
        where, values = "id IN ?", [running]
        if self._paused or self.lacking:
            where += f" OR {_PENDING} AND (task_group IN ? OR needs IN ?)"
            values += [self._paused, self.lacking]
        grouped = f"""(
            SELECT phase, coalesce(phase_at <= ?, FALSE) AS due, id IN ? AS running,
                task_group IN ? AS paused, count(*) AS tasks
            FROM actors_tasks WHERE ({where}) AND {among} GROUP BY 1, 2, 3, 4
        ) AS overridden"""
        first = self.now, running, self._paused
        return self.session.rows(_OverriddenCount, grouped, *first, *values, *its_values)

    def upcoming(self, limit: int) -> list[str]:
        """Return some ids that include the `limit` tasks which are due next."""
        ids = []
        for phase in ("waiting", "retrying"):
            later: Condition = (f"phase = '{phase}' AND phase_at > ?", [self.now])
            where, values = _all_of([later, *self._runnable_here()])
            ids += self._ids(f"{where} {clauses('phase_at', limit)}", values)
        # A claim does not update `phase_at`, so the queries above miss tasks that are running.
        sql = f"SELECT id FROM actors_tasks WHERE id IN ({_RUNNING}) AND wake_at IS NOT NULL"
        return ids + [task_id for (task_id,) in self.session.fetch(sql)]


def _escaped(text: str) -> str:
    return text.replace("!", "!!").replace("%", "!%").replace("_", "!_")


def _all_of(conditions: list[Condition]) -> Condition:
    where = " AND ".join(text for text, _ in conditions)
    return where, [value for _, values in conditions for value in values]


def unfinished_by_group(session: Session) -> dict[str, int]:
    [(total,)] = session.fetch(f"SELECT count(*) FROM actors_tasks WHERE {UNFINISHED}")
    phases = UNFINISHED.replace("phase", session.unindexed("phase"))
    counts = dict(
        session.fetch(
            "SELECT task_group, count(*) FROM actors_tasks "
            f"WHERE task_group <> 'default' AND {phases} GROUP BY task_group"
        )
    )
    rest = total - sum(counts.values())
    return ({"default": rest} if rest > 0 else {}) | counts


def unfinished_in(session: Session, group: str, limit: int | None) -> list[str]:
    other = "" if group == "default" else "AND task_group <> 'default'"
    source = f"actors_tasks WHERE task_group = ? {other} AND {UNFINISHED} {clauses('', limit)}"
    return [row.id for row in session.rows(TaskId, source, group)]


def actor_classes(session: Session) -> list[str]:
    """List the classes of addressed actors. Ids are "Class/key", so each takes one index seek."""
    sql = "SELECT actor FROM actors_tasks WHERE actor >= ? ORDER BY actor LIMIT 1"
    names, start = list[str](), ""
    while len(names) < FEW and (found := session.fetch(sql, start)):
        names.append(str(found[0][0]).partition("/")[0])
        start = f"{names[-1]}0"  # In ASCII, "0" follows "/", so this skips the class.
    return names


def all_groups(session: Session, limit: int) -> list[str]:
    """List the groups that have tasks, with one index seek each. The index omits "default"."""
    sql = "SELECT task_group FROM actors_tasks WHERE task_group <> 'default' AND task_group > ?"
    names = [""]
    while len(names) <= limit and (found := session.fetch(f"{sql} ORDER BY 1 LIMIT 1", names[-1])):
        names.append(str(found[0][0]))
    default = session.fetch("SELECT 1 FROM actors_tasks WHERE task_group = 'default' LIMIT 1")
    return ["default"] * bool(default) + names[1:]
