"""The jobs that are due, and wait only for a node."""

from collections.abc import Callable

from actors._db.session import Head, Session
from actors._engine.routes import Mode, Route, parse, spell

_DUE = {
    "ready": "actors_jobs WHERE state = 'ready' AND due_at <= ?",
    "scheduled": "actors_jobs WHERE state = 'scheduled' AND wake_at <= ?",
    "tasks": "actors_tasks WHERE wake_at IS NOT NULL AND wake_at <= ?",
}
"""By kind of head. The last two have such rows for long only while no node serves their queue."""


def queued_by_group(
    session: Session, now: int, accepts: Callable[[Route], object] = bool
) -> dict[str, tuple[int, int]]:
    """How many there are, and since when the oldest is due. A paused group's do not count."""
    heads = session.heads(now)
    paused = {head.route: head.at for head in heads if head.kind == "paused"}
    found: dict[str, tuple[int, int]] = {}
    for head in heads:
        if head.kind not in _DUE or not accepts(route := parse(head.route)):
            continue
        if paused.get(route.group, route.past_pause) == route.past_pause:
            count, oldest = _count(session, head, route, now)
            if count:
                others, their_oldest = found.get(route.group, (0, oldest))
                found[route.group] = others + count, min(their_oldest, oldest)
    return found


def _count(session: Session, head: Head, route: Route, now: int) -> tuple[int, int]:
    """The head is the oldest, unless the queue is in the order of priorities."""
    source, queue = f"FROM {_DUE[head.kind]} AND queue = ?", spell(route)[1]
    if head.kind == "ready" and route.mode & Mode.RANKED:
        [(count, oldest)] = session.fetch(f"SELECT count(*), min(due_at) {source}", now, queue)
        return count, oldest
    if head.at is None or head.at > now:
        return 0, now
    only_rank = "AND ranking = 0" * (head.kind == "ready")  # This makes it one range of the index.
    return session.fetch(f"SELECT count(*) {source} {only_rank}", now, queue)[0][0], head.at
