"""The rules for what a durable function saves, and for a job that waits."""

import json
from collections.abc import Collection, Sequence

from msgspec import Struct
from msgspec.structs import replace

from actors._db.session import Session
from actors._db.tables import CHILDREN, STEPS, JobRow, StepKind, StepRow, TaskRow
from actors._engine import jobs, mail
from actors._engine.runs import Lease, leased
from actors._engine.transaction import TaskChange, Transaction
from actors._model.times import NEVER, moment
from actors._schedules.wording import date_and_time

REPLAYS = 3
"""How many replays a job gets to collect its undos, if each of them loses its node."""


OF_JOB = "task_id = ? AND added = ? AND number = ?"
"""Selects a job's steps or children. `key_of` gives the values."""


class StepReport(Struct, frozen=True):
    """What one run of a durable function reports about its steps, along with its result."""

    unsaved: Sequence[StepRow] = ()
    waits: Sequence[StepRow] = ()  # The job goes on when the first of these is over.
    forgotten: Collection[int] = ()  # The positions of the failed steps that ended the attempt.
    mismatched: bool = False  # The replay made other calls than those that were saved.
    cut_short: bool = False  # A step has ended whose result the body has not seen.
    caught_up: bool = False  # The body has seen all that was saved.
    awaits_children: bool = False
    received: bool = False  # The run has consumed a letter that has no topic.
    trace: dict[str, str] | None = None


class StepChange(TaskChange, frozen=True):
    """A request from a running durable function.

    If the run has lost its lease, this saves nothing and returns `None`.
    """

    lease: Lease
    unsaved: Sequence[StepRow]

    def apply(self, tx: Transaction) -> object:
        if (found := leased(tx, self.lease)) is None:
            return None
        save(tx, found[1], self.unsaved)
        return self._answer(tx, *found)

    def _answer(self, tx: Transaction, task: TaskRow, job: JobRow) -> object:
        return True


class SaveSteps(StepChange, frozen=True):
    @property
    def is_plain(self) -> bool:
        """Whether `Session.save_steps` can save these. An undo must also update the job's row."""
        return all(row.kind != StepKind.UNDO for row in self.unsaved)


class Receive(StepChange, frozen=True):
    """Take a letter for a `receive` step, or time it out, or save it as waiting.

    Returns the step.
    """

    step: StepRow

    def _answer(self, tx: Transaction, task: TaskRow, job: JobRow) -> StepRow:
        step = stored(tx, self.step)
        if step.finished_at is None:
            is_late = step.due_at is not None and step.due_at <= tx.now
            step.result = mail.take(tx, task, step.name, step.due_at if is_late else None)
            if step.result is not None or is_late:
                step.finished_at = tx.now
            save(tx, job, [step])
        return step


def stored(tx: Transaction, step: StepRow) -> StepRow:
    """Return the stored step, or else a copy of `step`, since a transaction may be repeated."""
    return next(iter(tx.session.get(STEPS, [STEPS.key_of(step)])), replace(step))


def save(tx: Transaction, job: JobRow, rows: Sequence[StepRow]) -> None:
    job.has_steps = True
    job.has_undos |= any(row.kind == StepKind.UNDO for row in rows)
    tx.session.replace(STEPS, rows)


def note_end_of_run(
    tx: Transaction, job: JobRow, step_report: StepReport | None, *, lost: bool
) -> None:
    """Save the run's steps, and decide whether the job needs a replay before it can end.

    It does if the body has not seen some step's result, since an undo may follow that step.
    """
    if step_report is not None:
        save(tx, job, step_report.unsaved)
        _reset_steps(tx, job, step_report.forgotten)
        if step_report.trace:  # A job that came with no trace goes on in that of its first run.
            job.headers = json.dumps(step_report.trace | json.loads(job.headers or "{}"))
    elif lost and not job.has_steps:
        job.has_steps = bool(tx.session.select(STEPS, OF_JOB, *key_of(job), limit=1))
    if job.replays and job.stopping and lost:
        job.replays -= 1
    elif job.has_steps and (lost or (step_report and step_report.cut_short)):
        job.replays = REPLAYS
    elif (
        step_report
        and (step_report.caught_up or step_report.mismatched)
        and not _may_have_unseen_result(job, step_report)
    ):
        job.replays = 0


def _may_have_unseen_result(job: JobRow, step_report: StepReport) -> bool:
    """Whether a child may have succeeded since the body last looked."""
    return step_report.awaits_children and bool(job.children_ended) and not step_report.mismatched


def _reset_steps(tx: Transaction, job: JobRow, positions: Collection[int]) -> None:
    """Reset failed steps, so that they run again.

    A step with children keeps its row, so that they keep their keys.
    """
    rows = tx.session.get(STEPS, [(*key_of(job), each) for each in positions])
    tx.session.delete(STEPS, [STEPS.key_of(row) for row in rows if not row.children])
    reopened = [(*STEPS.key_of(row), None, None) for row in rows if row.children]
    tx.session.update(STEPS, ["finished_at", "error"], reopened)
    if positions:  # The next attempt may not repeat the calls that handled the error.
        later = f"{OF_JOB} AND position > ? AND kind <> '{StepKind.SLEEP}'"
        sql = f"UPDATE actors_steps SET in_body = FALSE WHERE {later}"
        tx.session.execute(sql, *key_of(job), min(positions))


def wait(tx: Transaction, task: TaskRow, job: JobRow, waits: Sequence[StepRow]) -> None:
    """Suspend the job until one of `waits` is over.

    If a result or a letter arrived while the body was unwinding, the job is due at once.
    """
    topics = [step.name for step in waits if step.kind == StepKind.RECEIVE]
    calls = tx.session.get(STEPS, [STEPS.key_of(step) for step in waits if step.children])
    has_result = any(step.finished_at for step in calls)
    is_over = has_result or mail.has_letter(tx, task, topics)
    jobs.dequeue(job)
    job.replays = REPLAYS if has_result else 0
    job.due_at = tx.now if is_over else min(step.due_at or NEVER for step in waits)
    job.topics = json.dumps(topics) if topics else None
    job.awaits = ", or ".join(list(dict.fromkeys(map(_describe_wait, waits)))[:5])


def _describe_wait(step: StepRow) -> str:
    """Describe a wait, in words that complete "waiting for ..."."""
    until = step.due_at and date_and_time(moment(step.due_at).replace(microsecond=0))
    match step.kind:
        case StepKind.SLEEP:
            return f"the end of its sleep, at {until}"
        case StepKind.STEP:
            return f"the next try of its step {step.name}, at {until}"
        case StepKind.RECEIVE:
            topic = f" with the topic {step.name!r}" if step.name else ""
            return f"a letter{topic}{f', until {until}' if until else ''}"
    return f"its {'child' if step.children == 1 else f'{step.children:,} children'} {step.name}"


def start_afresh(tx: Transaction, job: JobRow) -> None:
    """Delete the steps of a job that was undone, so that it runs them again under new keys."""
    delete(tx.session, [key_of(job)])
    job.generation += 1
    job.undone = job.has_undos = False


def delete(session: Session, keys: Collection[tuple[object, ...]]) -> None:
    """Delete steps and their rows of children. Each key is a job's key, or just a task's id."""
    session.delete(CHILDREN, keys)
    session.delete(STEPS, keys)


def key_of(job: JobRow | StepRow | Lease) -> tuple[str, int, int]:
    return job.task_id, job.added, job.number
