"""The rows that one update has read and locked, to which the rules can add."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence, Set

from actors._model.needs import COUNT_PREFIX
from actors._model.parking import ParkedQuery
from actors._model.row import Row
from actors.stores._sql import tasks
from actors.stores._sql.session import Session


class LockedRows:
    """`lock` ends a query. If that passes over locked rows, `skips` says so."""

    def __init__(
        self,
        session: Session,
        paused: Set[str],
        lock: str,
        *,
        skips: bool,
        before_counts: Callable[[Session], None],
    ) -> None:
        self._session = session
        self._paused = paused
        self._lock = lock
        self._skips = skips
        self._before_counts: Callable[[Session], None] | None = before_counts
        self.rows: dict[str, Row] = {}
        self.settled: dict[str, object] = {}

    def add(self, rows: Iterable[Row]) -> None:
        for row in rows:
            self.rows[row.id] = row
            # Taken now, because `decide` gives the rows that it reads this node's code.
            self.settled[row.id] = tasks.settled_part(row)

    def lock(self, ids: Collection[str]) -> tuple[Collection[Row], Set[str]]:
        session = self._session
        if self._before_counts and any(each.startswith(COUNT_PREFIX) for each in ids):
            self._before_counts(session)
            self._before_counts = None
        records = session.lock_tasks(tasks.CONTENT_COLUMNS, ids, self._lock)
        self.add(rows := tasks.load_rows(records, self._paused))
        if not (self._skips and (absent := [each for each in ids if each not in self.rows])):
            return rows, frozenset()
        return rows, session.busy_tasks(absent)

    def parked(self, queues: Mapping[str, ParkedQuery]) -> Mapping[str, Sequence[str]]:
        found: dict[str, list[str]] = {queue: [] for queue in queues}
        limits = {queue: query.limit for queue, query in queues.items()}
        for place, task_id in sorted(self._session.first_parked(limits)):
            found[place.partition(" ")[0]].append(task_id)
        return found
