"""Deleting old tasks and runs, in small steps. `lock` ends a query, to skip the locked rows."""

from collections.abc import Collection, Iterable
from typing import Any

from actors.stores._contract import KEPT_RUNS, Pruned
from actors.stores._sql.history import IS_RUN
from actors.stores._sql.session import Query, Session, firsts

STEP = 500


def is_needed(session: Session, cutoff: int) -> bool:
    return bool(_old_tasks(session, cutoff, 1, "") or _old_runs(session, cutoff, 1, ""))


def take_step(session: Session, cutoff: int, lock: str) -> Pruned:
    ids = list(firsts(_old_tasks(session, cutoff, STEP, lock)))
    delete_tasks(session, ids, lock)
    # A run that its task keeps is marked, so that no later step has to pass over it.
    marked = dict(_old_runs(session, cutoff, STEP, lock))
    session.expire_runs(marked)
    query = session.query().also(f"NOT ({IS_RUN})")
    _delete_runs(session, query.also(query.among_numbers("number", marked)), lock)
    _delete_expired_runs(session, [(task_id, n) for n, task_id in marked.items()], lock)
    return Pruned(ids, STEP in (len(ids), len(marked)))


def delete_tasks(session: Session, ids: Collection[str], lock: str) -> None:
    session.delete_tasks(ids)
    _delete_runs_of(session, ids, lock)


def _old_tasks(session: Session, cutoff: int, limit: int, lock: str) -> list[Any]:
    query = session.query().also(f"prunable_at < {cutoff}")
    # As text, so that one id that is damaged into bytes does not fail every step.
    return session.select("actors_tasks", query.as_text("id"), query, "prunable_at", limit, lock)


def _old_runs(session: Session, cutoff: int, limit: int, lock: str) -> list[Any]:
    query = session.query().also(f"expired = 0 AND finished_at < {cutoff}")
    columns = f"number, {query.as_text('task_id')}"
    return session.select("actors_runs", columns, query, "finished_at", limit, lock)


def _delete_runs_of(session: Session, ids: Iterable[str], lock: str) -> None:
    query = session.query()
    _delete_runs(session, query.also(query.among("task_id", ids)), lock)


def _delete_runs(session: Session, query: Query, lock: str) -> None:
    """The expired ones. Any that is locked is being deleted by another, who may take long."""
    session.delete_runs(query.also("expired = 1"), lock)


def _delete_expired_runs(session: Session, marked: Iterable[tuple[str, int]], lock: str) -> None:
    """Of the tasks that have a newly expired run, delete the expired runs that they do not keep."""
    newest, query = dict(sorted(marked)), session.query()
    oldest_kept = dict(
        session.fetch(
            "SELECT id, (SELECT number FROM actors_runs WHERE task_id = actors_tasks.id "
            f"AND {IS_RUN} ORDER BY number DESC LIMIT 1 OFFSET {KEPT_RUNS - 1}) "
            f"FROM actors_tasks WHERE {query.among('id', newest)}",
            query,
        )
    )
    if gone := newest.keys() - oldest_kept.keys():
        _delete_runs_of(session, gone, lock)
    for task_id, kept in oldest_kept.items():
        if kept is not None:
            query = session.query().compare("task_id", "=", task_id)
            _delete_runs(
                session, query.compare("number", "<", min(kept, newest[task_id] + 1)), lock
            )
