"""Finding the queues whose first job has been due for long, whichever node they are for."""

from typing import NamedTuple

from actors._db.session import Head, Lock, Session
from actors._engine.claiming import READY_JOBS
from actors._engine.limits import OPEN_WAITLISTS, PARKED_JOBS
from actors._engine.pulling import TIMED_TASKS
from actors._engine.routes import Route, parse, spell
from actors._engine.views import read_groups
from actors._model.times import ALWAYS, NEVER, SECOND

STARVED_AFTER = 300 * SECOND


class Starved(NamedTuple):
    queue: int
    route: Route
    due_at: int
    task_id: str
    job: tuple[int, int] | None  # Without one, no node has even made the job.


def find_starved(session: Session, now: int, awake_since: int) -> tuple[list[Starved], int]:
    """Also return when the next may be. Time during downtime or a pause does not count."""
    groups, found, next_at = read_groups(session), [], NEVER
    for head in session.heads(now):
        if head.kind not in ("tasks", "ready", "waitlists") or head.at is None:
            continue
        route = parse(head.route)
        group = groups.get(route.group)
        if group and group.pause not in (None, route.past_pause):
            continue
        since = max(head.at, awake_since, (group and group.resumed_at) or ALWAYS)
        if since + STARVED_AFTER > now:
            next_at = min(next_at, since + STARVED_AFTER)
        elif first := _first_in(session, head, spell(route)[1], now):
            found.append(Starved(spell(route)[1], route, head.at, *first))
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
