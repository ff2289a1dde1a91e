"""The rules by which the jobs of an addressed actor run one at a time, and in order.

A call is a task of its own, whose job names the actor. The actor's row is the lock for all such
jobs, and has the state that they share. Each actor's jobs form one queue in an index. The first
job *holds the actor*, and nodes can claim it; the others are `behind`, where no claim sees them.

A client may add a call without the lock. That job is `scheduled`, so that a node admits it.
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
_POSITION_COLUMNS = ("is_behind", "arrives_at", "state", "due_at", "wake_at", "waitlist")


def admit(tx: Transaction) -> None:
    """Put the jobs that have become open at the end of their actors' queues."""
    for task in [each for each in tx.visited.values() if each.actor]:
        for job in tx.jobs(task):
            is_new = job.actor_queue is None and (job.actor or not job.attempt)
            if is_new and not job.stopping:
                _admit(tx, _actor_of(tx, task), job)
            elif job.is_behind and not _actor_exists(tx, job.actor or task.id):
                _actor_of(tx, task)
    for actor in _actors(tx):
        actor.last_arrival += 1  # This tells `Session.exchange` that the queue may have changed.


def _actor_exists(tx: Transaction, actor: str) -> bool:
    row = tx.unlocked_actors.get(actor) or tx.peek(actor)
    return row is not None and not row.holds & Hold.REMOVED


def _actor_of(tx: Transaction, task: TaskRow) -> TaskRow:
    """Return the task's actor, and create it again if its row is gone.

    That can happen while a client adds a call without the lock.
    """
    assert task.actor is not None
    if task.actor == task.id:
        return task
    return tx.unlocked_actors.get(task.actor) or put_actor(tx, task.actor, tx.definition(task).code)


def _admit(tx: Transaction, actor: TaskRow, job: JobRow) -> None:
    """Append a job to its actor's queue.

    A delayed job is ordered by its due time. The others stay in order of arrival, even if the clock
    goes back.
    """
    actor.last_arrival = max(tx.now, actor.last_arrival + 1)
    job.actor, job.actor_queue, job.is_behind = actor.id, digest(actor.id), True
    job.arrives_at = job.due_at if job.due_at > tx.now else actor.last_arrival


def _actors(tx: Transaction) -> list[TaskRow]:
    ids = {each.actor for each in tx.visited.values() if each.actor} | tx.vacated_actors
    return list(filter(None, map(tx.task, ids - tx.unlocked_actors.keys())))


def advance(tx: Transaction) -> None:
    """Make the first job of each changed actor claimable. Call this after `tx.write`."""
    actors = {digest(each.id): each for each in _actors(tx)}
    queues: dict[int | None, list[JobRow]] = {number: [] for number in actors}
    for job in tx.session.first_of_each(_QUEUES, actors, limit=2, lock=Lock.WAIT):
        queues[job.actor_queue].append(job)
    moved = []
    for number, actor in actors.items():
        before = [(job, _position_of(job)) for job in queues[number]]
        if before:
            _choose_holder(tx, actor, queues[number])
        moved += [(*JOBS.key_of(j), *new) for j, old in before if (new := _position_of(j)) != old]
    tx.session.update(JOBS, _POSITION_COLUMNS, moved)
    tx.delete([actor for n, actor in actors.items() if not queues[n] and _is_empty(tx, actor)])
    tx.vacated_actors = set()


def _position_of(job: JobRow) -> tuple[object, ...]:
    return tuple(getattr(job, name) for name in _POSITION_COLUMNS)


def _choose_holder(tx: Transaction, actor: TaskRow, candidates: list[JobRow]) -> None:
    """Choose which job holds the actor, and put the others behind it.

    A job that has started keeps the actor. Until then, an earlier job can take its place.
    """
    first = min(
        candidates, key=lambda j: (j.is_behind or not j.attempt, j.arrives_at, j.added, j.number)
    )
    # `Session.exchange` searches for this job's successor from `arrives_at` on.
    first.arrives_at = min(job.arrives_at or 0 for job in candidates)
    for job in candidates:
        job.is_behind = job is not first
        is_held = actor.holds and job.task_id != actor.id and not job.stopping
        if job.state in (State.RUNNING, State.BLOCKED):
            continue
        if job.is_behind or is_held:
            tx.has_ready |= job.waitlist is not None  # A limit may have reserved room for this job.
            job.state, job.wake_at, job.waitlist = State.BEHIND, None, None
        elif job.state == State.BEHIND:
            # If the job kept its old due time, an actor's backlog would overtake all other work.
            job.due_at = max(job.due_at, tx.at_once)
            enqueue(tx, job)


def _is_empty(tx: Transaction, actor: TaskRow) -> bool:
    """Whether the actor's row stores nothing, and so can be deleted."""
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
    """Return a `wanted` actor that waits, directly or through others, for a `held` actor."""
    waiting, new = set(held), set(held)
    sql = "SELECT DISTINCT held FROM actors_jobs WHERE actor_queue IN ? AND held IS NOT NULL"
    while new:
        found = tx.session.fetch(sql, list(map(digest, new)))
        new = {actor for (text,) in found for actor in json.loads(text)} - waiting
        waiting |= new
    return next((actor for actor in wanted if actor in waiting), None)
