"""Deleting old tasks and runs, in small steps. `lock` ends a query, to skip the locked rows."""

from collections.abc import Iterable

from actors.stores._contract import KEPT_RUNS, Pruned
from actors.stores._sql.session import Session, Where, firsts, listed

STEP = 500

# The casts keep one id that is damaged into bytes from failing every step.
_OLD_TASKS = (
    "SELECT CAST(id AS TEXT) FROM actors_tasks WHERE prunable_at < ? "
    f"ORDER BY prunable_at LIMIT {STEP}"
)
_OLD_RUNS = (
    "SELECT number FROM actors_runs WHERE expired = 0 AND finished_at < ? "
    f"ORDER BY finished_at LIMIT {STEP}"
)


def is_needed(session: Session, cutoff: int) -> bool:
    sql = f"SELECT EXISTS ({_OLD_TASKS}) OR EXISTS ({_OLD_RUNS})"
    return bool(session.fetch(sql, cutoff, cutoff)[0][0])


def take_step(session: Session, cutoff: int, lock: str) -> Pruned:
    ids = list(firsts(session.fetch(f"{_OLD_TASKS} {lock}", cutoff)))
    delete_tasks(session, ids, lock)
    # A run that its task keeps is marked, so that no later step has to pass over it.
    marked = session.fetch(
        f"UPDATE actors_runs SET expired = 1 WHERE number IN ({_OLD_RUNS} {lock}) "
        "RETURNING CAST(task_id AS TEXT), number",
        cutoff,
    )
    _delete_expired_runs(session, marked, lock)
    return Pruned(ids, STEP in (len(ids), len(marked)))


def delete_tasks(session: Session, ids: Iterable[str], lock: str) -> None:
    session.execute("DELETE FROM actors_tasks WHERE id IN ?", ids := listed(ids))
    _delete_runs(session, Where("task_id IN ?", ids), lock)


def _delete_runs(session: Session, where: Where, lock: str) -> None:
    """The expired ones. Any that is locked is being deleted by another, who may take long."""
    runs = f"SELECT number FROM actors_runs {where.sql} AND expired = 1 {lock}"
    session.execute(f"DELETE FROM actors_runs WHERE number IN ({runs})", *where.parameters)


def _delete_expired_runs(session: Session, marked: Iterable[tuple[str, int]], lock: str) -> None:
    """Of the tasks that have a newly expired run, delete the expired runs that they do not keep."""
    newest: dict[str, int] = {}
    for task_id, number in sorted(marked):
        newest[task_id] = number
    oldest_kept = dict(
        session.fetch(
            "SELECT id, (SELECT number FROM actors_runs WHERE task_id = actors_tasks.id "
            f"ORDER BY number DESC LIMIT 1 OFFSET {KEPT_RUNS - 1}) "
            "FROM actors_tasks WHERE id IN ?",
            listed(newest),
        )
    )
    if gone := newest.keys() - oldest_kept.keys():
        _delete_runs(session, Where("task_id IN ?", listed(gone)), lock)
    for task_id, kept in oldest_kept.items():
        if kept is not None:
            before = min(kept, newest[task_id] + 1)
            _delete_runs(session, Where("task_id = ? AND number < ?", task_id, before), lock)
