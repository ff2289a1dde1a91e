"""The rules for the children of a durable function, and for winding up a job that has ended.

A job that leaves children or undos behind stays in the stage `ENDING`. Its children are called
off, and when the last has gone its undos run, as children too, one at a time.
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
from actors._engine.adding import add_quietly
from actors._engine.holds import Hold
from actors._engine.steering import Cancel, call_off, revive
from actors._engine.steps import OF_JOB, StepChange, key_of
from actors._engine.transaction import ChildEnding, Transaction
from actors._model.times import SECOND
from actors._tasks.keys import JobId
from actors._tasks.spec import Addition, unique_id

CALLED_OFF_AT_ONCE = 10_000
RESULTS_AT_ONCE = 500

LOOK_AGAIN = SECOND // 50
"""After this a node returns to children that another transaction had locked."""

_OF_STEP = f"{OF_JOB} AND position = ?"


class ChildFailure(msgspec.Struct):
    """The error of a call, from which each replay makes a `TaskFailed`."""

    text: str
    run: AttemptRow | None
    mismatched: bool = False  # The child has been set aside, and so its parent is too.


class StartChildren(StepChange, frozen=True):
    """Start those that have yet to succeed, unless they are under way. It returns the step."""

    step: StepRow
    additions: Sequence[Addition]  # Without them, it only looks at the step.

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
    """It returns the next results of a `map`, in the order of its items."""

    position: int
    first: int

    def _answer(self, tx: Transaction, task: TaskRow, job: JobRow) -> list[str | None]:
        where, values = f"{_OF_STEP} AND item >= ?", (self.position, self.first)
        found = tx.session.select(
            CHILDREN, where, *key_of(job), *values, order="item", limit=RESULTS_AT_ONCE
        )
        return [child.result for child in found]


def start(
    tx: Transaction, task: TaskRow, job: JobRow, step: StepRow, additions: Sequence[Addition]
) -> None:
    """A child that has been tried before goes on as the job that it was, and so with its keys."""
    # One that was retried by hand may have succeeded earlier in this transaction.
    ended = [each for each in tx.ended_children if _step_of(each) == STEPS.key_of(step)]
    _note(tx, STEPS.key_of(step), ended)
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
        child, own = (old and _revived(tx, old.child_id)) or _added(tx, addition, old)
        child.parent, child.root = task.id, task.root or task.id
        child.is_undo = task.is_undo or step.kind == StepKind.UNDO
        own.parent, own.parent_step = task.id, to_json([job.added, job.number, step.position, item])
        own.held = to_json(held) if held else None
        rows.append(ChildRow(*key_of(job), step.position, item, child.id))
    tx.session.delete(CHILDREN, [CHILDREN.key_of(row) for row in rows if row.item in earlier])
    tx.session.insert(CHILDREN, rows)
    step.children, step.pending = len(additions), len(rows)
    if not rows:  # Somebody has repaired them by hand.
        step.finished_at = tx.now
        step.result = earlier[0].result if step.kind == StepKind.CALL else None
    if job.children == job.children_ended:
        job.children = job.children_ended = 0
    job.children += len(additions)
    job.children_ended += len(additions) - len(rows)
    steps.save(tx, job, [step])


def _revived(tx: Transaction, child_id: str) -> tuple[TaskRow, JobRow] | None:
    if (child := tx.task(child_id)) is None or child.holds & Hold.REMOVED:
        return None
    if own := jobs.own_job(tx, child):  # Somebody has retried it by hand.
        return child, own
    for own in tx.find_jobs(child, Stage.FAILED, "added = ?", child.added):
        revive(tx, child, own, retries=0)
        return child, own
    return None


def _added(tx: Transaction, addition: Addition, old: ChildRow | None) -> tuple[TaskRow, JobRow]:
    if old is not None:
        addition = attrs.evolve(addition, id=unique_id(addition.definition.code.short_name))
    add_quietly(tx, [addition])
    own = jobs.own_job(tx, child := tx.require(addition.id))
    assert own is not None
    return child, own


def pass_on(tx: Transaction) -> None:
    """It works in waves and not by recursion, since a family may have many generations."""
    while tx.ended_children or tx.ending_jobs:
        endings, tx.ended_children = sorted(tx.ended_children, key=_step_of), []
        tx.lock(ending.parent for ending in endings)
        for key, group in itertools.groupby(endings, _step_of):
            _tell_parent(tx, key, list(group))
        ended, tx.ending_jobs = tx.ending_jobs, []
        for task, job, is_kept in ended:
            state = ChildState.TO_SET_ASIDE if is_kept else ChildState.TO_REMOVE
            _mark(tx, task, state, OF_JOB, *key_of(job))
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
    if not (endings := _note(tx, key, endings)):
        return
    [step] = found
    step.pending -= len(endings)
    job.children_ended += len(endings)
    failed = next((each for each in endings if each.reason is not None), None)
    # The children that a job's own ending has called off are no error of their call.
    is_called_off = (job.stage == Stage.ENDING or job.stopping) and step.kind != StepKind.UNDO
    if failed and step.error is None and not is_called_off:
        step.error = to_json(_failure_of(tx, failed))
        if not failed.mismatched:
            _mark(tx, task, ChildState.TO_SET_ASIDE, _OF_STEP, *key)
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


def _note(
    tx: Transaction, key: tuple[object, ...], endings: list[ChildEnding]
) -> list[ChildEnding]:
    """Return the endings that the call waits for. One after a repair only leaves its result."""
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


def _mark(tx: Transaction, task: TaskRow, state: int, where: str, *values: object) -> None:
    tx.session.execute(
        f"UPDATE actors_children SET state = {state} WHERE {where} AND state < {state}", *values
    )
    call_off_marked(tx, task)


def call_off_marked(tx: Transaction, task: TaskRow) -> None:
    """A node goes on at `calls_off_at` with those that are locked, or too many for now."""
    marked = f"task_id = ? AND state IN ({ChildState.TO_SET_ASIDE}, {ChildState.TO_REMOVE})"
    rows = tx.session.select(CHILDREN, marked, task.id, limit=CALLED_OFF_AT_ONCE)
    tx.lock(row.child_id for row in rows)
    free = [row for row in rows if row.child_id not in tx.busy]
    tx.session.update(CHILDREN, ["state"], [(*CHILDREN.key_of(r), ChildState.TOLD) for r in free])
    for row in free:
        _call_off(tx, row)
    has_more = len(free) < len(rows) or len(rows) == CALLED_OFF_AT_ONCE
    task.calls_off_at = tx.now + LOOK_AGAIN if has_more else None


def _call_off(tx: Transaction, row: ChildRow) -> None:
    if (child := tx.task(row.child_id)) is None:
        return
    if row.state == ChildState.TO_REMOVE:
        Cancel(child.id).apply(tx)
    elif (own := jobs.own_job(tx, child)) and not own.stopping:
        call_off(tx, child, own, jobs.SET_ASIDE)


def _wind_up(tx: Transaction, task: TaskRow, job: JobRow) -> None:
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
