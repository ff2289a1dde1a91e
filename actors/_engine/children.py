"""The rules for the children of a durable function, and for winding up a job that has ended.

A job that leaves children or undos behind stays in the stage `ENDING`. Its children are called
off. When the last has ended, the job's undos run one at a time, each as a further child.
"""

import itertools
from collections.abc import Iterable, Sequence

import attrs
import msgspec

from actors._codec.addition import load_addition
from actors._db.session import to_json
from actors._db.tables import (
    CHILDREN,
    STEPS,
    AttemptRow,
    ChildRow,
    ChildState,
    JobRow,
    Stage,
    State,
    StepKind,
    StepRow,
    TaskRow,
)
from actors._engine import addressed, history, jobs, steps
from actors._engine.adding import add_from_run
from actors._engine.holds import Hold
from actors._engine.steering import Cancel, call_off, revive
from actors._engine.steps import OF_JOB, StepChange, key_of
from actors._engine.transaction import ChildEnding, Transaction
from actors._model.times import SECOND
from actors._tasks.keys import JobId
from actors._tasks.spec import Addition, unique_id

_CALL_OFF_BATCH = 10_000
_RESULTS_BATCH = 500

RETRY_LOCKED_AFTER = SECOND // 50
"""How long a node waits before it retries children that another transaction had locked."""

_OF_STEP = f"{OF_JOB} AND position = ?"


class ChildFailure(msgspec.Struct):
    """The saved error of a durable call. Each replay raises it again as `TaskFailed`."""

    text: str
    run: AttemptRow | None
    # The child's replay did not match its saved steps, so the parent stops too.
    mismatched: bool = False


class StartChildren(StepChange, frozen=True):
    """Start the children of a step that have neither succeeded nor started. Returns the step."""

    step: StepRow
    additions: Sequence[Addition]  # If this is empty, the step is only read.

    def _answer(self, tx: Transaction, task: TaskRow, job: JobRow) -> StepRow:
        step = steps.stored(tx, self.step)
        if not self.additions or step.finished_at is not None or step.pending:
            return step
        wanted = [each.actor for each in self.additions if each.actor]
        tx.lock(wanted)
        if actor := wanted and addressed.find_deadlock(tx, addressed.held_by(job), wanted):
            text = f"the call of {actor!r} would deadlock, since that actor waits for this one"
            step.error, step.finished_at = to_json(ChildFailure(text, None)), tx.now
            step.children = len(self.additions)
            steps.save(tx, job, [step])
        else:
            start(tx, task, job, step, self.additions)
        return step


class CollectResults(StepChange, frozen=True):
    """Read the next page of a `map`'s results, in the order of its items."""

    position: int
    first: int

    def _answer(self, tx: Transaction, task: TaskRow, job: JobRow) -> list[str | None]:
        where, values = f"{_OF_STEP} AND item >= ?", (self.position, self.first)
        found = tx.session.select(
            CHILDREN, where, *key_of(job), *values, order="item", limit=_RESULTS_BATCH
        )
        return [child.result for child in found]


def start(
    tx: Transaction, task: TaskRow, job: JobRow, step: StepRow, additions: Sequence[Addition]
) -> None:
    """Start a step's children.

    A child that failed before is revived as the same job, so it keeps its keys.
    """
    # A child that was retried by hand may have succeeded earlier in this transaction.
    ended = [each for each in tx.ended_children if _step_of(each) == STEPS.key_of(step)]
    _store_endings(tx, STEPS.key_of(step), ended)
    tx.ended_children = [each for each in tx.ended_children if each not in ended]
    earlier = {child.item: child for child in tx.session.get(CHILDREN, [STEPS.key_of(step)])}
    wanted = [
        (item, addition, earlier.get(item))
        for item, addition in enumerate(additions)
        if item not in earlier or earlier[item].state != ChildState.SUCCEEDED
    ]
    tx.lock(old.child_id if old else addition.id for _, addition, old in wanted)
    rows, held = [], addressed.held_by(job)
    for item, addition, old in wanted:
        child, child_job = (old and _revive_child(tx, old.child_id)) or _add_child(
            tx, addition, old
        )
        child.parent, child.root = task.id, task.root or task.id
        child.is_undo = task.is_undo or step.kind == StepKind.UNDO
        child_job.parent, child_job.parent_step = (
            task.id,
            to_json([job.added, job.number, step.position, item]),
        )
        child_job.held = to_json(held) if held else None
        rows.append(ChildRow(*key_of(job), step.position, item, child.id))
    tx.session.delete(CHILDREN, [CHILDREN.key_of(row) for row in rows if row.item in earlier])
    tx.session.insert(CHILDREN, rows)
    step.children, step.pending = len(additions), len(rows)
    if not rows:  # Every child has been retried by hand, and has succeeded.
        step.finished_at = tx.now
        step.result = earlier[0].result if step.kind == StepKind.CALL else None
    if job.children == job.children_ended:
        job.children = job.children_ended = 0
    job.children += len(additions)
    job.children_ended += len(additions) - len(rows)
    steps.save(tx, job, [step])


def _revive_child(tx: Transaction, child_id: str) -> tuple[TaskRow, JobRow] | None:
    if (child := tx.task(child_id)) is None or child.holds & Hold.REMOVED:
        return None
    if child_job := jobs.own_job(tx, child):  # Somebody has already retried the child by hand.
        return child, child_job
    for child_job in tx.find_jobs(child, Stage.FAILED, "added = ?", child.added):
        revive(tx, child, child_job, retries=0)
        return child, child_job
    return None


def _add_child(tx: Transaction, addition: Addition, old: ChildRow | None) -> tuple[TaskRow, JobRow]:
    if old is not None:
        addition = attrs.evolve(addition, id=unique_id(addition.definition.code.short_name))
    add_from_run(tx, [addition])
    child_job = jobs.own_job(tx, child := tx.require(addition.id))
    assert child_job is not None
    return child, child_job


def pass_on(tx: Transaction) -> None:
    """Tell parents of their ended children, and call off the children of ended parents.

    This loops and does not recurse, since a family may have many generations.
    """
    while tx.ended_children or tx.ending_jobs:
        endings, tx.ended_children = sorted(tx.ended_children, key=_step_of), []
        tx.lock(ending.parent for ending in endings)
        for key, group in itertools.groupby(endings, _step_of):
            _tell_parent(tx, key, list(group))
        ended, tx.ending_jobs = tx.ending_jobs, []
        for task, job, is_kept in ended:
            state = ChildState.TO_SET_ASIDE if is_kept else ChildState.TO_REMOVE
            _mark_children(tx, task, state, OF_JOB, *key_of(job))
            _wind_up(tx, task, job)


def _step_of(ending: ChildEnding) -> tuple[object, ...]:
    return ending.parent, *ending.step[:3]


def _tell_parent(tx: Transaction, key: tuple[object, ...], endings: list[ChildEnding]) -> None:
    added, number, *_ = endings[0].step
    if (task := tx.task(endings[0].parent)) is None:
        return
    job = _job_of(tx, task, added, number)
    if job is None or not (found := tx.session.get(STEPS, [key])):
        return
    if not (endings := _store_endings(tx, key, endings)):
        return
    [step] = found
    step.pending -= len(endings)
    job.children_ended += len(endings)
    failed = next((each for each in endings if each.reason is not None), None)
    # Children that were called off because their parent is ending do not fail its step.
    is_called_off = (job.stage == Stage.ENDING or job.stopping) and step.kind != StepKind.UNDO
    if failed and step.error is None and not is_called_off:
        step.error = to_json(_failure_of(tx, failed))
        if not failed.mismatched:
            _mark_children(tx, task, ChildState.TO_SET_ASIDE, _OF_STEP, *key)
    if not step.pending and (step.error or not is_called_off or _have_all_succeeded(tx, step)):
        step.finished_at = tx.now
        step.result = None if step.kind == StepKind.MAP else endings[0].result
        jobs.wake(tx, job)
        if job.stage == Stage.OPEN and step.error is None:  # An undo may follow this call.
            job.replays = steps.REPLAYS
    tx.session.replace(STEPS, [step])
    if job.stage == Stage.ENDING:
        _wind_up(tx, task, job)


def _have_all_succeeded(tx: Transaction, step: StepRow) -> bool:
    where = f"{_OF_STEP} AND state <> {ChildState.SUCCEEDED}"
    return not tx.session.select(CHILDREN, where, *STEPS.key_of(step), limit=1)


def _store_endings(
    tx: Transaction, key: tuple[object, ...], endings: list[ChildEnding]
) -> list[ChildEnding]:
    """Store the children's endings, and return those that the step was still waiting for.

    A failed child that was repaired later only has its result stored.
    """
    keys = [(*key, ending.step[3]) for ending in endings]
    children, awaited = {row.item: row for row in tx.session.get(CHILDREN, keys)}, []
    for ending in endings:
        row = children.get(ending.step[3])
        if row and row.child_id == ending.child.task_id and row.state != ChildState.SUCCEEDED:
            awaited += [ending] * (row.state != ChildState.FAILED)
            row.state = ChildState.SUCCEEDED if ending.reason is None else ChildState.FAILED
            row.result = ending.result
    changes = [(*key, row.item, row.state, row.result) for row in children.values()]
    tx.session.update(CHILDREN, ["state", "result"], changes)
    return awaited


def _job_of(tx: Transaction, task: TaskRow, added: int, number: int) -> JobRow | None:
    job = tx.job(task, added, number)
    for stage in (Stage.ENDING, Stage.FAILED):
        found = (
            [job] if job else tx.find_jobs(task, stage, "added = ? AND number = ?", added, number)
        )
        job = next(iter(found), None)
    return job


def _failure_of(tx: Transaction, ending: ChildEnding) -> ChildFailure:
    tx.write()
    run = history.last_run(tx.session, ending.child.task_id, JobId(*ending.child))
    cause = f": {run.error}" if run and run.error else ""
    return ChildFailure(f"{ending.child.task_id!r} {ending.reason}{cause}", run, ending.mismatched)


def _mark_children(tx: Transaction, task: TaskRow, state: int, where: str, *values: object) -> None:
    """Mark the matching children to be set aside or removed, and start calling them off."""
    tx.session.execute(
        f"UPDATE actors_children SET state = {state} WHERE {where} AND state < {state}", *values
    )
    call_off_marked(tx, task)


def call_off_marked(tx: Transaction, task: TaskRow) -> None:
    """Call off the task's marked children.

    If some are locked, or there are too many for one transaction, a node continues at
    `calls_off_at`.
    """
    marked = f"task_id = ? AND state IN ({ChildState.TO_SET_ASIDE}, {ChildState.TO_REMOVE})"
    rows = tx.session.select(CHILDREN, marked, task.id, limit=_CALL_OFF_BATCH)
    tx.lock(row.child_id for row in rows)
    free = [row for row in rows if row.child_id not in tx.busy]
    tx.session.update(CHILDREN, ["state"], [(*CHILDREN.key_of(r), ChildState.TOLD) for r in free])
    for row in free:
        _call_off(tx, row)
    has_more = len(free) < len(rows) or len(rows) == _CALL_OFF_BATCH
    task.calls_off_at = tx.now + RETRY_LOCKED_AFTER if has_more else None


def _call_off(tx: Transaction, row: ChildRow) -> None:
    if (child := tx.task(row.child_id)) is None:
        return
    if row.state == ChildState.TO_REMOVE:
        Cancel(child.id).apply(tx)
    elif (child_job := jobs.own_job(tx, child)) and not child_job.stopping:
        call_off(tx, child, child_job, jobs.SET_ASIDE)


def _wind_up(tx: Transaction, task: TaskRow, job: JobRow) -> None:
    """Once all children have ended, start the job's next undo, or else finish the job."""
    if job.stage != Stage.ENDING or job.children > job.children_ended:
        return
    for undo in _next_undo(tx, job) if job.ending and job.has_undos else ():
        job.undone = True
        start(
            tx, task, job, undo, [load_addition(undo.addition or "", local=tx.packing.is_in_memory)]
        )
        return
    jobs.leave(tx, task, job, job.ending or None, failed=job.state == State.SKIPPED)


def _next_undo(tx: Transaction, job: JobRow) -> Iterable[StepRow]:
    where = f"{OF_JOB} AND kind = '{StepKind.UNDO}' AND finished_at IS NULL"
    return tx.session.select(STEPS, where, *key_of(job), order="position DESC", limit=1)
