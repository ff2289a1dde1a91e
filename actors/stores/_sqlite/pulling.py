"""A pull on SQLite, where the transaction has the whole file and so locks no rows."""

import heapq
import logging
from collections.abc import Sequence
from typing import Any

from actors.stores._sql.pulling import Lane, Pulling
from actors.stores._sql.session import firsts
from actors.stores._sql.tasks import NEVER, TASKS

logger = logging.getLogger("actors")

# Each step seeks to the next lane in the index, and reads none of the rows between.
_HEADS = """
WITH RECURSIVE lanes (lane) AS (
    SELECT min(lane) FROM actors_tasks WHERE lane IS NOT NULL
    UNION ALL
    SELECT (SELECT min(lane) FROM actors_tasks WHERE lane > lanes.lane)
    FROM lanes WHERE lane IS NOT NULL LIMIT {limit}
)
SELECT lane, (SELECT min(available_at) FROM actors_tasks WHERE lane = lanes.lane)
FROM lanes WHERE lane IS NOT NULL
"""


class SqlitePulling(Pulling):
    def run(self) -> None:
        super().run()
        if suspects := [row.id for row in self.rows.values() if _may_be_damaged(row.id)]:
            self._park_damaged(suspects)

    def _heads(self, limit: int) -> list[tuple[Any, Any]]:
        return self._session.fetch(_HEADS.format(limit=limit))

    def _lock_best(self, lanes: Sequence[Lane], limit: int) -> list[Any]:
        if len(lanes) == 1:
            return self._first_of(lanes[0], TASKS, limit)
        keys = (
            (-lane.priority, *key) for lane in lanes for key in self._first_of(lane, _KEYS, limit)
        )
        query, best = self._session.query(), [key[-1] for key in heapq.nsmallest(limit, keys)]
        return self._session.fetch(f"{TASKS} WHERE {query.among_numbers('rowid', best)}", query)

    def _first_of(self, lane: Lane, select: str, limit: int) -> list[Any]:
        query = self._due().compare("lane", "=", lane.number)
        order = f"ORDER BY available_at, added LIMIT {query.value(limit)}"
        return self._session.fetch(f"{select} {query.where} {order}", query)

    def _park_damaged(self, suspects: list[str]) -> None:
        """An id that is not UTF-8 matches no text, so its row can be neither saved nor left out."""
        session, query = self._session, self._session.query()
        sql = f"SELECT id FROM actors_tasks WHERE {query.among('id', suspects)}"
        if not (damaged := set(suspects) - firsts(session.fetch(sql, query))):
            return
        everything = session.fetch(
            f"SELECT rowid, id FROM actors_tasks WHERE available_at < {NEVER}"
        )
        query = session.query()
        rowids = [rowid for rowid, task_id in everything if str(task_id) in damaged]
        session.execute(
            f"UPDATE actors_tasks SET available_at = {NEVER}, lane = NULL, advance_at = NULL, "
            f"manual_at = NULL WHERE {query.among_numbers('rowid', rowids)}",
            query,
        )
        for task_id in damaged:
            logger.warning("the task %r cannot be read: its id is damaged", task_id)
            del self.rows[task_id]
        self.pulled.more, self.pulled.next_at = True, self._pull.by


_KEYS = "SELECT available_at, CAST(added AS INTEGER), rowid FROM actors_tasks"


def _may_be_damaged(task_id: str) -> bool:
    """Bad bytes in text are read as U+FFFD, and a blob as `b'...'`."""
    return "\N{REPLACEMENT CHARACTER}" in task_id or task_id.startswith(("b'", 'b"'))
