"""Getting a damaged row of a SQLite file out of the way of the others.

SQLite takes any value in any column. A row that cannot be found again by its key, its route or its
ranking would stay at the head of its queue for ever. A pull looks for such rows only when it has
made no progress.
"""

import logging

from actors._db.heads import READY, SCHEDULED, TIMED_TASKS
from actors._db.session import Session
from actors._db.tables import JOBS, TASKS, JobRow, Stage
from actors._engine.routes import RouteFlag, decode_route, encode_route
from actors._engine.transaction import Transaction

_STARTED_WITHOUT_TASK = """
SELECT rowid FROM actors_jobs
WHERE state = 'running' AND NOT EXISTS (SELECT 1 FROM actors_tasks WHERE id = task_id)
"""

_HEADS = [
    (each.table, f"WITH RECURSIVE {each.first_rows('rowid')} SELECT head FROM {each.kind}")
    for each in (TIMED_TASKS, SCHEDULED, READY)
]

_SET_ASIDE = {TASKS.name: "wake_at = NULL, check_at = NULL", JOBS.name: "state = 'blocked'"}

logger = logging.getLogger("actors")


def clear_heads(tx: Transaction) -> bool:
    """Repair or set aside damaged rows at the heads of queues. Return whether there were any."""
    database, session, found = tx.store.database, tx.session, False
    if database.on_server or not database.durable:
        return False
    tx.begin()
    for table, query in (*_HEADS, (JOBS.name, _STARTED_WITHOUT_TASK)):
        for (rowid,) in session.fetch(query):
            found |= rowid is not None and _repair_row(session, table, rowid)
    return found


def _repair_row(session: Session, table: str, rowid: int) -> bool:
    if table == TASKS.name:
        [task] = session.select(TASKS, "rowid = ?", rowid)
        task_id, route, is_found = task.id, task.route, _has_task(session, task.id)
    else:
        [job] = session.select(JOBS, "rowid = ?", rowid)
        task_id, route, is_found = job.task_id, job.route, _has_job(session, job)
    if not is_found:
        logger.error("a row of the task %r is set aside for good: its id is damaged", task_id)
        session.execute(f"UPDATE {table} SET {_SET_ASIDE[table]} WHERE rowid = ?", rowid)
        return True
    if table == JOBS.name and not decode_route(route).mode & RouteFlag.RANKED:
        sql = "UPDATE actors_jobs SET ranking = 0 WHERE rowid = ? AND ranking <> 0 RETURNING 1"
        if session.fetch(sql, rowid):
            return True
    text, queue = encode_route(decode_route(route))
    sql = f"UPDATE {table} SET route = ?, queue = ? WHERE rowid = ? AND queue <> ?"
    return bool(session.fetch(f"{sql} RETURNING 1", text, queue, rowid, queue))


def _has_task(session: Session, task_id: str) -> bool:
    return bool(session.fetch("SELECT 1 FROM actors_tasks WHERE id = ?", task_id))


def _has_job(session: Session, job: JobRow) -> bool:
    key = (job.task_id, Stage.OPEN, job.added, job.number)
    return _has_task(session, job.task_id) and bool(session.get(JOBS, [key]))
