"""A pull on PostgreSQL, beside other nodes' pulls."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from actors._codec.record import CONTENT
from actors.stores._sql.pulling import Lane, Pulling
from actors.stores._sql.tasks import TASKS

PLANNER_SETTINGS = "; ".join(
    f"SET LOCAL {setting} = off"
    for setting in (
        "enable_seqscan",
        "enable_bitmapscan",
        "enable_sort",
        "enable_incremental_sort",
        "jit",
    )
)
"""A queue's statistics are always stale, and by them sorting a whole backlog can look cheap."""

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
    BEFORE_HEADS = f"{PLANNER_SETTINGS}; "

    def _heads(self, limit: int) -> list[tuple[Any, Any]]:
        return self._session.fetch(self.BEFORE_HEADS + _HEADS.format(limit=limit))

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
        values = ", ".join(f"({lane.number}, {lane.priority}, {lane.first_due})" for lane in lanes)
        best = self._session.fetch(
            f"SELECT number FROM (VALUES {values}) AS lanes (number, rank, first_due), LATERAL ("
            f"SELECT available_at, added FROM actors_tasks {query.where} "
            f"ORDER BY available_at, added LIMIT {limit}) AS due "
            f"ORDER BY rank DESC, available_at, added LIMIT {limit}",
            query,
        )
        return Counter(number for (number,) in best)

    def _lock_shares(self, lanes: Sequence[Lane], shares: dict[int, int]) -> list[Any]:
        if not lanes:
            return []
        query = self._due().also("lane = lanes.number AND available_at >= lanes.first_due")
        values = ", ".join(
            f"({lane.number}, {shares[lane.number]}, {lane.first_due})" for lane in lanes
        )
        return self._session.fetch(
            f"SELECT {', '.join(CONTENT)}, number "
            f"FROM (VALUES {values}) AS lanes (number, share, first_due), LATERAL ("
            f"{TASKS} {query.where} ORDER BY available_at, added LIMIT share {self.SKIP_LOCKED}"
            ") AS due",
            query,
        )
