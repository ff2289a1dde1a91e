"""The rules by which the jobs of an addressed actor go one at a time, and in order.

A call is a task of its own, whose job names the actor. The actor's row is the lock for all such
jobs, and has the state that they share. Each actor's jobs form one queue in an index. The first
*has the actor*, and is where nodes find it; the others are `behind`, where no claim sees them.

A client may add a call without the lock. That job is `scheduled`, so that a node looks at it.
"""

import json
from collections.abc import Collection, Iterable

from actors._db.session import Lock, Seek
from actors._db.tables import JOBS, JobRow, State, TaskRow
from actors._engine.adding import put_actor
from actors._engine.holds import Hold
from actors._engine.routes import digest
from actors._engine.settling import enqueue
from actors._engine.transaction import Transaction
from actors._schedules import OnDemand

_QUEUES = Seek(JOBS, "calls", "actor_queue", "TRUE", "is_behind, arrives_at, added, number")
_MOVED = ("is_behind", "arrives_at", "state", "due_at", "wake_at", "waitlist")


def admit(tx: Transaction) -> None:
    """Put the jobs that have become open at the end of their actors' queues."""
    for task in [each for each in tx.visited.values() if each.actor]:
        for job in tx.jobs(task):
            is_new = job.actor_queue is None and (job.actor or not job.attempt)
            if is_new and not job.stopping:
                _admit(tx, _actor_of(tx, task), job)
            elif job.is_behind and not _is_there(tx, job.actor or task.id):
                _actor_of(tx, task)
    for actor in _actors(tx):
        actor.last_arrival += 1  # It shows `Session.exchange` that the queue may have changed.


def _is_there(tx: Transaction, actor: str) -> bool:
    row = tx.unlocked_actors.get(actor) or tx.peek(actor)
    return row is not None and not row.holds & Hold.REMOVED


def _actor_of(tx: Transaction, task: TaskRow) -> TaskRow:
    """It is made anew if it has gone, as it may while a client adds a call without the lock."""
    assert task.actor is not None
    if task.actor == task.id:
        return task
    return tx.unlocked_actors.get(task.actor) or put_actor(tx, task.actor, tx.definition(task).code)


def _admit(tx: Transaction, actor: TaskRow, job: JobRow) -> None:
    """A delayed job takes its place by its time. The others keep theirs if the clock goes back."""
    actor.last_arrival = max(tx.now, actor.last_arrival + 1)
    job.actor, job.actor_queue, job.is_behind = actor.id, digest(actor.id), True
    job.arrives_at = job.due_at if job.due_at > tx.now else actor.last_arrival


def _actors(tx: Transaction) -> list[TaskRow]:
    ids = {each.actor for each in tx.visited.values() if each.actor} | tx.vacated_actors
    return list(filter(None, map(tx.task, ids - tx.unlocked_actors.keys())))


def advance(tx: Transaction) -> None:
    """Let the first job of each actor that the rules have seen start. The rows are written."""
    actors = {digest(each.id): each for each in _actors(tx)}
    queues: dict[int | None, list[JobRow]] = {number: [] for number in actors}
    for job in tx.session.first_of_each(_QUEUES, actors, limit=2, lock=Lock.WAIT):
        queues[job.actor_queue].append(job)
    moved = []
    for number, actor in actors.items():
        before = [(job, _place_of(job)) for job in queues[number]]
        if before:
            _choose(tx, actor, queues[number])
        moved += [(*JOBS.key_of(j), *new) for j, old in before if (new := _place_of(j)) != old]
    tx.session.update(JOBS, _MOVED, moved)
    tx.delete([actor for n, actor in actors.items() if not queues[n] and _is_empty(tx, actor)])
    tx.vacated_actors = set()


def _place_of(job: JobRow) -> tuple[object, ...]:
    return tuple(getattr(job, name) for name in _MOVED)


def _choose(tx: Transaction, actor: TaskRow, candidates: list[JobRow]) -> None:
    """A job keeps the actor once it has started. Until then an earlier one can take its place."""
    first = min(
        candidates, key=lambda j: (j.is_behind or not j.attempt, j.arrives_at, j.added, j.number)
    )
    first.arrives_at = min(
        job.arrives_at or 0 for job in candidates
    )  # Its successor is sought from here.
    for job in candidates:
        job.is_behind = job is not first
        is_held = actor.holds and job.task_id != actor.id and not job.stopping
        if job.state in (State.RUNNING, State.BLOCKED):
            continue
        if job.is_behind or is_held:
            tx.has_ready |= job.waitlist is not None  # A place may have been reserved for it.
            job.state, job.wake_at, job.waitlist = State.BEHIND, None, None
        elif job.state == State.BEHIND:
            # With its own time, an actor's old backlog would go ahead of all other work.
            job.due_at = max(job.due_at, tx.at_once)
            enqueue(tx, job)


def _is_empty(tx: Transaction, actor: TaskRow) -> bool:
    used = actor.state or actor.holds or actor.mail or actor.numbered or actor.followed
    return not (used or tx.definition(actor).given) and type(tx.schedule(actor)) is OnDemand


def held_by_ancestors(job: JobRow) -> list[str]:
    return json.loads(job.held) if job.held else []


def held_by(job: JobRow) -> list[str]:
    """The actors that have to wait for a child of this job."""
    return [*held_by_ancestors(job), *([job.actor] if job.actor and job.actor_queue else [])]


def find_deadlock(
    tx: Transaction, held: Collection[str], wanted: Iterable[str | None]
) -> str | None:
    """One of the `wanted` actors that waits, perhaps by way of others, for one that is `held`."""
    waiting, new = set(held), set(held)
    sql = "SELECT DISTINCT held FROM actors_jobs WHERE actor_queue IN ? AND held IS NOT NULL"
    while new:
        found = tx.session.fetch(sql, list(map(digest, new)))
        new = {actor for (text,) in found for actor in json.loads(text)} - waiting
        waiting |= new
    return next((actor for actor in wanted if actor in waiting), None)
