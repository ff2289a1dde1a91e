"""The query for the head of each queue, on SQLite and PostgreSQL.

Each recursive step seeks to the next queue in an index, and reads none of the rows between.
"""


def _queues(name: str, rows: str) -> str:
    return f"""
    {name} (queue) AS (
        SELECT (SELECT queue FROM {rows} ORDER BY queue LIMIT 1)
        UNION ALL
        SELECT (SELECT queue FROM {rows} AND queue > {name}.queue ORDER BY queue LIMIT 1)
        FROM {name} WHERE queue IS NOT NULL
    )"""


def _head(name: str, rows: str, order: str, time: str, later: str = "NULL") -> str:
    first = f"FROM {rows} AND queue = {name}.queue ORDER BY {order} LIMIT 1"
    return f"""
    SELECT '{name}' AS kind, (SELECT route {first}) AS route,
        (SELECT {time} {first}) AS at, CAST({later} AS BIGINT) AS later
    FROM {name} WHERE queue IS NOT NULL"""


_TIMED_TASKS = "actors_tasks WHERE wake_at IS NOT NULL"
_SCHEDULED = "actors_jobs WHERE state = 'scheduled'"
_READY = "actors_jobs WHERE state = 'ready'"
_WAITLISTS = "actors_waitlists WHERE gate = 0"
_NEXT_READY = f"""(
    SELECT due_at FROM {_READY} AND queue = ready.queue AND ranking = 0 AND due_at > ?
    ORDER BY due_at LIMIT 1)"""


def _first_rowids(rows: str, order: str) -> str:
    first = f"SELECT rowid FROM {rows} AND queue = queues.queue ORDER BY {order} LIMIT 1"
    return f"WITH RECURSIVE {_queues('queues', rows)} SELECT ({first}) FROM queues"


FIRST_ROWIDS = (
    ("tasks", _first_rowids(_TIMED_TASKS, "wake_at")),
    ("jobs", _first_rowids(_SCHEDULED, "wake_at")),
    ("jobs", _first_rowids(_READY, "ranking, due_at")),
)
"""On SQLite, queries for the rows that are the heads, each with the name of its table."""

SINGLES = """
    SELECT 'limits', NULL, min(wake_at), NULL FROM actors_limits WHERE wake_at IS NOT NULL
    UNION ALL SELECT 'alerts', NULL, min(send_at), NULL FROM actors_alerts
    UNION ALL SELECT 'overdue', NULL, min(check_at), NULL FROM actors_tasks
        WHERE check_at IS NOT NULL
    UNION ALL SELECT 'paused', name, pause, NULL FROM actors_groups WHERE pause IS NOT NULL
    UNION ALL SELECT 'format', NULL, format, NULL FROM actors_meta"""
"""The heads that belong to no queue. A paused group has its name in place of a route."""

HEADS = f"""(
WITH RECURSIVE
    {_queues("tasks", _TIMED_TASKS)},
    {_queues("scheduled", _SCHEDULED)},
    {_queues("ready", _READY)},
    {_queues("waitlists", _WAITLISTS)}
{_head("tasks", _TIMED_TASKS, "wake_at", "wake_at")}
UNION ALL {_head("scheduled", _SCHEDULED, "wake_at", "wake_at")}
UNION ALL {_head("ready", _READY, "ranking, due_at", "due_at", _NEXT_READY)}
UNION ALL {_head("waitlists", _WAITLISTS, "ranking, turn_at", "turn_at")}
UNION ALL {SINGLES}
) AS heads"""
