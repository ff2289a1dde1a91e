"""The rules that give a task with `After` its dependencies, and take them away."""

import graphlib
import secrets
from collections.abc import Collection, Mapping

from actors._db.tables import DEPENDENCIES, INPUTS, DependencyRow, Stage, TaskRow
from actors._engine import jobs
from actors._engine.holds import Hold
from actors._engine.transaction import Transaction
from actors._model.times import ALWAYS, NEVER, span
from actors._schedules import After

MAX_FOLLOWERS = 10_000
_MAX_IDS_PER_STATEMENT = 1000


class Upstream:
    """The states of a dependency."""

    # These are for an upstream one-shot.
    PENDING, SUCCEEDED, FAILED = "pending", "succeeded", "failed"
    # These are for a repeating upstream, which may lack runs for a span.
    PRESENT, ABSENT = "present", "absent"


def followed_ids(tx: Transaction, task: TaskRow | None) -> tuple[str, ...]:
    if task is None or task.holds & Hold.REMOVED:
        return ()
    return schedule.ids if type(schedule := tx.schedule(task)) is After else ()


def absence_of(task: TaskRow) -> str | None:
    """Say why an upstream task will not run any more, if it was removed or retired."""
    if task.holds & Hold.REMOVED:
        return f"{task.id!r} was removed"
    return f"{task.id!r} was retired" if task.holds & Hold.RETIRED else None


def is_pending(tx: Transaction, one_shot: TaskRow) -> bool:
    """Whether the one-shot has yet to end."""
    job = jobs.own_job(tx, one_shot)
    return bool(one_shot.waiting or (job and not job.stopping))


def link(tx: Transaction, headers: Mapping[str, Mapping[str, str] | None]) -> None:
    """Give the followers named in `headers` their dependencies, keeping those that still fit.

    Call this once all the tasks of an add exist, since they may follow each other.
    """
    followers = {task_id: tx.require(task_id) for task_id in headers}
    followers = {id: task for id, task in followers.items() if type(tx.schedule(task)) is After}
    tx.lock(task_id for task in followers.values() for task_id in followed_ids(tx, task))
    for task_id in _upstream_first(tx, followers):
        task = followers[task_id]
        if task.join_id is not None and _has_changed_kind(tx, task):
            unlink(tx, task, jobs.REPLACED)
        if task.join_id is None:
            _link(tx, task, headers[task_id])


def unlink(tx: Transaction, task: TaskRow, reason: str) -> None:
    """End the follower's waiting jobs, and delete its dependencies and inputs."""
    if task.join_id is None:
        return
    for job in tx.find_jobs(task, Stage.WAITING) if task.waiting else ():
        jobs.end(tx, task, job, reason)
    if not task.one_shot:
        dependencies = tx.session.get(DEPENDENCIES, [(task.join_id,)])
        tx.lock(each.upstream for each in dependencies)
        for upstream in filter(None, (tx.task(each.upstream) for each in dependencies)):
            upstream.repeating_followers = max(0, upstream.repeating_followers - 1)
    tx.session.delete(DEPENDENCIES, [(task.join_id,)])
    tx.session.delete(INPUTS, [(task.join_id,)])
    task.join_id = None


def _link(tx: Transaction, task: TaskRow, headers: Mapping[str, str] | None) -> None:
    upstreams = [_require_upstream(tx, task, task_id) for task_id in followed_ids(tx, task)]
    _check_followers(tx, [each.id for each in upstreams if each.followed])
    task.join_id = secrets.randbits(62) + 1
    task.one_shot = all(each.one_shot for each in upstreams)
    task.open_ended = not task.one_shot
    results = _one_shot_results(tx, [each for each in upstreams if each.one_shot and each.ended])
    dependencies, schedule = [], tx.schedule(task)
    assert type(schedule) is After
    for upstream in upstreams:
        upstream.followed = True
        upstream.repeating_followers += not task.one_shot
        dependency = DependencyRow(task.join_id, upstream.id, task.id, upstream.one_shot, "")
        dependency.reach = span(schedule.within)
        _set_initial_state(tx, dependency, upstream, results.get(upstream.id))
        dependencies.append(dependency)
    tx.session.insert(DEPENDENCIES, dependencies)
    if task.one_shot:
        task.own = jobs.make_job(
            tx, task, tx.now, tx.now, stage=Stage.WAITING, headers=headers
        ).number
        tx.followers_to_review.setdefault(task.id, False)


def _set_initial_state(
    tx: Transaction, dependency: DependencyRow, upstream: TaskRow, result: str | None
) -> None:
    dependency.cause = gone = absence_of(upstream)
    if not upstream.one_shot:
        dependency.state = Upstream.ABSENT if gone else Upstream.PRESENT
        dependency.absent_from, dependency.absent_until = (ALWAYS, NEVER) if gone else (None, None)
    elif is_pending(tx, upstream):
        dependency.state = Upstream.FAILED if gone else Upstream.PENDING
    elif upstream.last_outcome == "succeeded" and upstream.given_up is None:
        dependency.state, dependency.cause, dependency.result = Upstream.SUCCEEDED, None, result
    else:
        why = "never succeeded" if upstream.given_up is None else jobs.GIVEN_UP
        dependency.state, dependency.cause = Upstream.FAILED, f"{upstream.id!r} {why}"


def _one_shot_results(tx: Transaction, one_shots: Collection[TaskRow]) -> dict[str, str]:
    if not one_shots:
        return {}
    tx.write()
    own = {(task.id, task.added, task.own) for task in one_shots}
    sql = "SELECT task_id, added, number, result FROM actors_attempts WHERE task_id IN ?"
    return {
        row[0]: row[3]
        for ids in in_chunks([task.id for task in one_shots])
        for row in tx.session.fetch(f"{sql} AND result IS NOT NULL {tx.session.latest}", ids)
        if tuple(row[:3]) in own
    }


def in_chunks(ids: list[str]) -> list[list[str]]:
    """Split the ids into lists that are short enough for one statement on any database."""
    return [
        ids[first : first + _MAX_IDS_PER_STATEMENT]
        for first in range(0, len(ids), _MAX_IDS_PER_STATEMENT)
    ]


def _require_upstream(tx: Transaction, follower: TaskRow, task_id: str) -> TaskRow:
    if (task := tx.task(task_id)) is None or task.holds & Hold.REMOVED:
        raise ValueError(
            f"{follower.id!r} comes after {task_id!r}, but there is no task with that id: "
            "add it first, or in the same call"
        )
    return task


def _check_followers(tx: Transaction, followed: list[str]) -> None:
    sql = "SELECT upstream, count(*) FROM actors_dependencies WHERE upstream IN ? GROUP BY upstream"
    for ids in in_chunks(followed):
        for task_id, count in tx.session.fetch(sql, ids):
            if count >= MAX_FOLLOWERS:
                raise ValueError(f"at most {MAX_FOLLOWERS} tasks can come after {task_id!r}")


def _has_changed_kind(tx: Transaction, task: TaskRow) -> bool:
    """Whether an upstream task has changed from a one-shot to a repeating task, or the reverse."""
    for dependency in tx.session.get(DEPENDENCIES, [(task.join_id,)]):
        upstream = tx.peek(dependency.upstream)
        if upstream and not upstream.holds & Hold.REMOVED and upstream.one_shot != dependency.once:
            return True
    return False


def _upstream_first(tx: Transaction, followers: Mapping[str, TaskRow]) -> list[str]:
    """Sort the followers so that each comes after its upstreams. Raises on a cycle."""
    graph = {task_id: followed_ids(tx, task) for task_id, task in followers.items()}
    # A cycle can pass through stored tasks only if some task follows one of the new followers.
    level = list(graph) if any(task.followed for task in followers.values()) else []
    while level := list({each for task_id in level for each in graph[task_id]} - graph.keys()):
        tx.lock(level)
        graph |= {each: followed_ids(tx, tx.peek(each)) for each in level}
    within = {task_id: [each for each in ids if each in graph] for task_id, ids in graph.items()}
    try:
        order = graphlib.TopologicalSorter(within).static_order()
        return [task_id for task_id in order if task_id in followers]
    except graphlib.CycleError as error:
        cycle = " after ".join(map(repr, reversed(error.args[1][-20:])))
        raise ValueError(f"these tasks would wait for each other in a cycle: {cycle}") from None
