"""Deleting old tasks and runs, in small steps. `lock` ends a query, to skip the locked rows."""

from collections.abc import Collection, Iterable

from actors.stores._contract import KEPT_RUNS, Pruned
from actors.stores._sql.history import IS_RUN
from actors.stores._sql.session import Query, Session, firsts

STEP = 500


def is_needed(session: Session, cutoff: int) -> bool:
    sql = f"SELECT EXISTS ({_old_tasks(cutoff)}) OR EXISTS ({_old_runs(cutoff)})"
    return bool(session.fetch(sql)[0][0])


def take_step(session: Session, cutoff: int, lock: str) -> Pruned:
    ids = list(firsts(session.fetch(f"{_old_tasks(cutoff)} {lock}")))
    delete_tasks(session, ids, lock)
    # A run that its task keeps is marked, so that no later step has to pass over it.
    marked = session.fetch(
        f"UPDATE actors_runs SET expired = 1 WHERE number IN ({_old_runs(cutoff)} {lock}) "
        "RETURNING CAST(task_id AS TEXT), number"
    )
    query = session.query().also(f"NOT {IS_RUN}")
    _delete_runs(session, query.also(query.among_numbers("number", (n for _, n in marked))), lock)
    _delete_expired_runs(session, marked, lock)
    return Pruned(ids, STEP in (len(ids), len(marked)))


def delete_tasks(session: Session, ids: Collection[str], lock: str) -> None:
    query = session.query()
    session.execute(f"DELETE FROM actors_tasks WHERE {query.among('id', ids)}", query)
    _delete_runs_of(session, ids, lock)


def _old_tasks(cutoff: int) -> str:
    # The cast keeps one id that is damaged into bytes from failing every step.
    return (
        f"SELECT CAST(id AS TEXT) FROM actors_tasks WHERE prunable_at < {cutoff} "
        f"ORDER BY prunable_at LIMIT {STEP}"
    )


def _old_runs(cutoff: int) -> str:
    return (
        f"SELECT number FROM actors_runs WHERE expired = 0 AND finished_at < {cutoff} "
        f"ORDER BY finished_at LIMIT {STEP}"
    )


def _delete_runs_of(session: Session, ids: Iterable[str], lock: str) -> None:
    query = session.query()
    _delete_runs(session, query.also(query.among("task_id", ids)), lock)


def _delete_runs(session: Session, query: Query, lock: str) -> None:
    """The expired ones. Any that is locked is being deleted by another, who may take long."""
    runs = f"SELECT number FROM actors_runs {query.where} AND expired = 1 {lock}"
    session.execute(f"DELETE FROM actors_runs WHERE number IN ({runs})", query)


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
