"""Counting the due jobs that wait only for a node, and finding queues that have waited too long."""

from collections.abc import Callable
from typing import NamedTuple

from actors._db.session import Head, Lock, Session
from actors._engine.claiming import READY_JOBS
from actors._engine.limits import OPEN_WAITLISTS, PARKED_JOBS
from actors._engine.pulling import TIMED_TASKS
from actors._engine.routes import Route, RouteFlag, decode_route, encode_route
from actors._engine.views import read_groups
from actors._model.times import ALWAYS, NEVER, SECOND

_STARVED_AFTER = 300 * SECOND

_DUE = {
    "ready": "actors_jobs WHERE state = 'ready' AND due_at <= ?",
    "scheduled": "actors_jobs WHERE state = 'scheduled' AND wake_at <= ?",
    "tasks": "actors_tasks WHERE wake_at IS NOT NULL AND wake_at <= ?",
}
"""The due rows for each kind of head.

The last two kinds linger only while no node serves their queue.
"""


def queued_by_group(
    session: Session, now: int, accepts: Callable[[Route], object] = bool
) -> dict[str, tuple[int, int]]:
    """For each unpaused group, return how many jobs are due and when the oldest fell due."""
    heads = session.heads(now)
    paused = {head.route: head.at for head in heads if head.kind == "paused"}
    found: dict[str, tuple[int, int]] = {}
    for head in heads:
        if head.kind not in _DUE or not accepts(route := decode_route(head.route)):
            continue
        if paused.get(route.group, route.past_pause) == route.past_pause:
            count, oldest = _count(session, head, route, now)
            if count:
                others, their_oldest = found.get(route.group, (0, oldest))
                found[route.group] = others + count, min(their_oldest, oldest)
    return found


def _count(session: Session, head: Head, route: Route, now: int) -> tuple[int, int]:
    """Count a queue's due rows, and find the oldest.

    That is the head, unless the queue is ranked.
    """
    source, queue = f"FROM {_DUE[head.kind]} AND queue = ?", encode_route(route)[1]
    if head.kind == "ready" and route.mode & RouteFlag.RANKED:
        [(count, oldest)] = session.fetch(f"SELECT count(*), min(due_at) {source}", now, queue)
        return count, oldest
    if head.at is None or head.at > now:
        return 0, now
    only_rank = "AND ranking = 0" * (head.kind == "ready")  # This makes it one range of the index.
    return session.fetch(f"SELECT count(*) {source} {only_rank}", now, queue)[0][0], head.at


class Starved(NamedTuple):
    queue: int
    route: Route
    due_at: int
    task_id: str
    job: tuple[int, int] | None  # `None` means that no node has even made the job.


def find_starved(session: Session, now: int, awake_since: int) -> tuple[list[Starved], int]:
    """Return the starved queues, and the earliest time at which another may starve.

    Downtime and pauses do not count as waiting.
    """
    groups, found, next_at = read_groups(session), [], NEVER
    for head in session.heads(now):
        if head.kind not in ("tasks", "ready", "waitlists") or head.at is None:
            continue
        route = decode_route(head.route)
        group = groups.get(route.group)
        if group and group.pause not in (None, route.past_pause):
            continue
        since = max(head.at, awake_since, (group and group.resumed_at) or ALWAYS)
        if since + _STARVED_AFTER > now:
            next_at = min(next_at, since + _STARVED_AFTER)
        elif first := _first_in(session, head, encode_route(route)[1], now):
            found.append(Starved(encode_route(route)[1], route, head.at, *first))
    return found, next_at


def _first_in(
    session: Session, head: Head, queue: int, now: int
) -> tuple[str, tuple[int, int] | None] | None:
    first, none = session.first_of_each, Lock.NONE
    if head.kind == "tasks":
        tasks = first(TIMED_TASKS, [queue], now, limit=1, lock=none)
        return (tasks[0].id, None) if tasks else None
    if head.kind == "ready":
        jobs = first(READY_JOBS, [queue], now, limit=1, lock=none)
    else:
        waitlists = first(OPEN_WAITLISTS, [queue], limit=1, lock=none)
        jobs = first(PARKED_JOBS, [each.id for each in waitlists], limit=1, lock=none)
    return (jobs[0].task_id, (jobs[0].added, jobs[0].number)) if jobs else None
