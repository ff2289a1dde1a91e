"""A pull on PostgreSQL, beside other nodes' pulls."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from actors._codec.record import CONTENT
from actors.stores._sql.pulling import Lane, Pulling
from actors.stores._sql.session import Query
from actors.stores._sql.tasks import TASKS

PLANNER_SETTINGS = "".join(
    f"SET LOCAL {setting} = off; "
    for setting in (
        "enable_seqscan",
        "enable_bitmapscan",
        "enable_sort",
        "enable_incremental_sort",
        "enable_hashjoin",
        "enable_mergejoin",
        "jit",
    )
)
"""A queue's statistics are always stale, and by them reading a whole backlog can look cheap."""

# Each step seeks to the next lane in the index, and reads none of the rows between.
_HEADS = """
WITH RECURSIVE lanes AS (
    (SELECT lane, available_at FROM actors_tasks WHERE lane IS NOT NULL
        ORDER BY lane, available_at LIMIT 1)
    UNION ALL
    SELECT next.* FROM lanes, LATERAL (
        SELECT lane, available_at FROM actors_tasks WHERE lane > lanes.lane
        ORDER BY lane, available_at LIMIT 1
    ) AS next
)
SELECT * FROM lanes LIMIT {limit}
"""


class PostgresPulling(Pulling):
    SKIP_LOCKED = "FOR UPDATE SKIP LOCKED"

    def _heads(self, limit: int) -> list[tuple[Any, Any]]:
        query = self._session.query()
        return self._session.fetch(_HEADS.format(limit=query.value(limit)), query)

    def _lock_best(self, lanes: Sequence[Lane], limit: int) -> list[Any]:
        """Share the limit out among the lanes without locking, and then lock each one's share.

        Where another node has a lane's first rows, that takes the ones behind them.
        """
        records: dict[str, Any] = {}
        while lanes:
            shares = self._shares(lanes, limit) if lanes[1:] else {lanes[0].number: limit}
            found = self._lock_shares([lane for lane in lanes if lane.number in shares], shares)
            records |= {record[0]: record for record in found}
            counts = Counter(record[-1] for record in found)
            short = {number for number, share in shares.items() if counts[number] < share}
            lanes = [lane for lane in lanes if short and lane.number not in short]
        return list(records.values())

    def _shares(self, lanes: Sequence[Lane], limit: int) -> dict[int, int]:
        query = self._due().also("lane = lanes.number AND available_at >= lanes.first_due")
        values = _values(query, [(lane.number, lane.priority, lane.first_due) for lane in lanes])
        at_most = f"LIMIT {query.value(limit)}"
        best = self._session.fetch(
            f"SELECT number FROM (VALUES {values}) AS lanes (number, rank, first_due), LATERAL ("
            f"SELECT available_at, added FROM actors_tasks {query.where} "
            f"ORDER BY available_at, added {at_most}) AS due "
            f"ORDER BY rank DESC, available_at, added {at_most}",
            query,
        )
        return Counter(number for (number,) in best)

    def _lock_shares(self, lanes: Sequence[Lane], shares: dict[int, int]) -> list[Any]:
        if not lanes:
            return []
        query = self._due().also("lane = lanes.number AND available_at >= lanes.first_due")
        values = _values(
            query, [(lane.number, shares[lane.number], lane.first_due) for lane in lanes]
        )
        return self._session.fetch(
            f"SELECT {', '.join(CONTENT)}, number "
            f"FROM (VALUES {values}) AS lanes (number, share, first_due), LATERAL ("
            f"{TASKS} {query.where} ORDER BY available_at, added LIMIT share {self.SKIP_LOCKED}"
            ") AS due",
            query,
        )


def _values(query: Query, rows: Iterable[Iterable[int]]) -> str:
    """As parameters, so that the next pull has the same statement."""
    typed = ((f"{query.value(number)}::bigint" for number in row) for row in rows)
    return ", ".join(f"({', '.join(row)})" for row in typed)
