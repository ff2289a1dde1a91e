"""The jobs that are due, and wait only for a node."""

from collections import defaultdict
from collections.abc import Callable

from actors._db.session import Session
from actors._engine.routes import Route, parse, spell

_DUE = {
    "ready": ("due_at", "actors_jobs WHERE state = 'ready'"),
    "scheduled": ("wake_at", "actors_jobs WHERE state = 'scheduled'"),
    "tasks": ("wake_at", "actors_tasks WHERE wake_at IS NOT NULL"),
}
"""By kind of head. The last two have such rows for long only while no node serves their queue."""


def queued_by_group(
    session: Session, now: int, accepts: Callable[[Route], object] = bool
) -> dict[str, tuple[int, int]]:
    """How many there are, and since when the oldest is due. A paused group's do not count."""
    heads = session.heads(now)
    paused = {head.route: head.at for head in heads if head.kind == "paused"}
    queues = defaultdict[tuple[str, str], list[int]](list)
    for head in heads:
        if head.kind in _DUE and accepts(route := parse(head.route)):
            is_due = head.kind == "ready" or (head.at is not None and head.at <= now)
            if is_due and paused.get(route.group, route.past_pause) == route.past_pause:
                queues[route.group, head.kind].append(spell(route)[1])
    found: dict[str, tuple[int, int]] = {}
    for (group, kind), numbers in queues.items():
        due, source = _DUE[kind]
        sql = f"SELECT count(*), min({due}) FROM {source} AND {due} <= ? AND queue IN ?"
        [(count, oldest)] = session.fetch(sql, now, numbers)
        if count:
            earlier_count, earlier_oldest = found.get(group, (0, oldest))
            found[group] = earlier_count + count, min(earlier_oldest, oldest)
    return found
