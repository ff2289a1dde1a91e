"""A pull on MySQL or MariaDB, beside other nodes' pulls."""

import heapq
from collections.abc import Iterable, Sequence
from typing import Any

from actors.stores._mysql.statements import SKIP_LOCKED, Statements, lock_first
from actors.stores._sql.pulling import Lane, Pulling
from actors.stores._sql.session import at_most
from actors.stores._sql.tasks import CONTENT_COLUMNS

_BY_LANE = "actors_tasks FORCE INDEX (by_lane)"
"""A queue's statistics are always stale, and by them sorting a whole backlog can look cheap."""


class MysqlPulling(Pulling):
    SKIP_LOCKED = SKIP_LOCKED

    def _heads(self, limit: int) -> list[tuple[Any, Any]]:
        """Seek to the lane after each known one. Unless there is a new lane, that is one query."""
        heads: dict[int, int] = {}
        passed, starts = set[int | None](), {None, *self._known.numbers}
        while starts and len(heads) < limit:
            heads.update(self._fetch_all(map(_head_after, starts)))
            passed |= starts
            starts = {lane for lane in heads if lane not in passed}
        self._known.numbers = list(heads)
        return list(heads.items())

    def _lock_best(self, lanes: Sequence[Lane], limit: int) -> list[Any]:
        session, due = self._session, self._due()
        assert isinstance(session, Statements)

        def best_ids(count: int | None) -> list[str]:
            places = self._fetch_all(
                f"SELECT {-lane.priority}, available_at, added, id FROM {_BY_LANE} {due.where} "
                f"AND lane = {lane.number} ORDER BY available_at, added {at_most(count)}"
                for lane in lanes
            )
            return [place[-1] for place in heapq.nsmallest(count or len(places), places)]

        still = self._due().also(due.among_numbers("lane", [lane.number for lane in lanes]))
        return lock_first(
            best_ids,
            lambda ids: session.lock_keys("actors_tasks", CONTENT_COLUMNS, ids, SKIP_LOCKED, still),
            limit,
        )

    def _fetch_all(self, selects: Iterable[str]) -> list[Any]:
        return self._session.fetch(" UNION ALL ".join(f"({each})" for each in selects))


def _head_after(lane: int | None) -> str:
    later = "IS NOT NULL" if lane is None else f"> {lane}"
    return (
        f"SELECT lane, available_at FROM {_BY_LANE} WHERE lane {later} "
        "ORDER BY lane, available_at LIMIT 1"
    )
