"""The query for the head of each queue, on SQLite and PostgreSQL.

Each recursive step is one seek in an index, to the first row of the next queue.
"""

from typing import NamedTuple


class _QueueIndex(NamedTuple):
    """The rows of one index that begins with `queue`."""

    kind: str
    table: str
    where: str
    order: str
    time: str

    def first_rows(self, address: str) -> str:
        """A common table of the heads. `address` is the column that locates a row in its table."""
        first = f"SELECT {address} FROM {self.table} WHERE {self.where}"
        order = f"ORDER BY queue, {self.order} LIMIT 1"
        queue = f"SELECT queue FROM {self.table} WHERE {address} = {self.kind}.head"
        return f"""{self.kind} (head) AS (
            SELECT ({first} {order})
            UNION ALL SELECT ({first} AND queue > ({queue}) {order})
            FROM {self.kind} WHERE head IS NOT NULL
        )"""


TIMED_TASKS = _QueueIndex("tasks", "actors_tasks", "wake_at IS NOT NULL", "wake_at", "wake_at")
SCHEDULED = _QueueIndex("scheduled", "actors_jobs", "state = 'scheduled'", "wake_at", "wake_at")
READY = _QueueIndex("ready", "actors_jobs", "state = 'ready'", "ranking, due_at", "due_at")
_WAITLISTS = _QueueIndex("waitlists", "actors_waitlists", "gate = 0", "ranking, turn_at", "turn_at")

_NEXT_READY = """(
    SELECT due_at FROM actors_jobs WHERE state = 'ready' AND queue = found.queue AND ranking = 0
    AND due_at > ? ORDER BY due_at LIMIT 1)"""

OTHER_HEADS = """
    SELECT 'limits', NULL, min(wake_at), NULL FROM actors_limits WHERE wake_at IS NOT NULL
    UNION ALL SELECT 'checks', NULL, min(check_at), NULL FROM actors_tasks
        WHERE check_at IS NOT NULL
    UNION ALL SELECT 'windows', NULL, min(paused_until), NULL FROM actors_groups
    UNION ALL SELECT 'paused', name, pause, NULL FROM actors_groups WHERE pause IS NOT NULL
    UNION ALL SELECT 'format', NULL, format, NULL FROM actors_meta"""
"""The heads that belong to no queue. A paused group has its name in place of a route."""


def heads_query(address: str) -> str:
    kinds = (TIMED_TASKS, SCHEDULED, READY, _WAITLISTS)
    heads = (
        f"""SELECT '{each.kind}' AS kind, route, {each.time} AS at,
            CAST({_NEXT_READY if each is READY else "NULL"} AS BIGINT) AS later
        FROM {each.kind} CROSS JOIN {each.table} AS found WHERE found.{address} = head"""
        for each in kinds
    )
    tables = ", ".join(each.first_rows(address) for each in kinds)
    return f"(WITH RECURSIVE {tables} {' UNION ALL '.join(heads)} UNION ALL {OTHER_HEADS}) AS heads"
