"""Converting a task of format 1 or 2, with its jobs, its letters and its dependencies."""

import contextlib
import functools
import json

from actors._db.tables import (
    DEPENDENCIES,
    LETTERS,
    DependencyRow,
    JobRow,
    LetterRow,
    Stage,
    State,
    TaskRow,
)
from actors._engine import history, jobs
from actors._engine.alerts import FLAGS
from actors._engine.failures import note_failure
from actors._engine.holds import Hold
from actors._engine.linking import Upstream, followed_ids
from actors._engine.mail import MAX_WAITING
from actors._engine.routes import RouteFlag, decode_route, digest, encode_route
from actors._engine.settling import REMOVED, fill_derived_columns
from actors._engine.transaction import Transaction
from actors._model.times import micros, optional_micros, span
from actors._schedules import After, Once
from actors._tasks.policies import CatchUp
from actors._upgrade import old_format as old
from actors._upgrade.old_tables import PAGE, OldTables, decoded
from actors._values import EARLIEST

_ENDINGS = {"interrupted": jobs.INTERRUPTED, "removed": jobs.CANCELLED}
_HOLDS = {
    "paused": Hold.PAUSED,
    "disabled": Hold.DISABLED,
    "suspended": Hold.SUSPENDED,
    "retired": Hold.RETIRED,
    "removed": Hold.REMOVED,
}


def join_number(name: str) -> int:
    """Convert the name of a join in format 2 to its id in format 3."""
    return digest(f"join {name}")


def _progress_of(record: old.Record) -> old.Progress | None:
    """Decode a task's progress. Return `None` if it is damaged."""
    progress = decoded(record.progress, old.Progress)
    # Format 1 wrote the earliest instant in place of progress that it could not read.
    if progress is None or progress.anchor == EARLIEST:
        return None
    mail, backlog = progress.extras.mail, progress.extras.backlog
    if mail and sum(max(0, end - start) for start, end in mail.spans) > MAX_WAITING:
        return None
    if backlog and backlog.last_page > progress.numbered:
        return None
    return progress


@functools.lru_cache(maxsize=1024)
def _without_followed(definition: str) -> str:
    """Remove the mark of a followed task from a definition. Format 3 has a column for it."""
    if f'"{old.FOLLOWED}"' in definition:
        with contextlib.suppress(AttributeError, LookupError, TypeError, ValueError):
            stored = json.loads(definition)
            stored["given"].remove(old.FOLLOWED)
            return json.dumps(stored, separators=(",", ":"))
    return definition


def convert(tx: Transaction, tables: OldTables, record: old.Record) -> None:
    task = TaskRow(
        record.id, record.added, _without_followed(record.definition), record.schedule, tx.now
    )
    task.data, task.state = record.data, record.state
    if (progress := _progress_of(record)) is None:
        # An unreadable schedule makes the task `missing` until it is added again.
        task.schedule = f"the times of this task were damaged: {record.schedule}"
        task.next_at, task.followed = tx.now, True  # Its followers are unknown, so assume some.
    tx.assume_absent(task.id)
    tx.create(task)
    fill_derived_columns(tx, task, tx.definition(task), tx.schedule(task))
    if progress is not None:
        _Conversion(tx, tables, task, progress).run()


class _Conversion:
    def __init__(
        self, tx: Transaction, tables: OldTables, task: TaskRow, progress: old.Progress
    ) -> None:
        self._tx = tx
        self._tables = tables
        self._task = task
        self._progress = progress
        self._extras = progress.extras
        self._failed = 0

    def run(self) -> None:
        self._copy_columns()
        self._convert_jobs()
        if self._extras.mail is not None:
            self._convert_mail(self._extras.mail)
        if self._extras.join is not None:
            self._convert_join(self._extras.join)
        task = self._task
        pending = sum(job.added == task.added for job in self._tx.jobs(task))
        task.ended = max(task.numbered - pending - task.backlog - task.waiting, self._failed)

    def _copy_columns(self) -> None:
        task, progress, extras = self._task, self._progress, self._extras
        task.anchor, task.next_at = micros(progress.anchor), optional_micros(progress.next_at)
        if extras.join is not None:
            task.one_shot, task.open_ended = extras.once, not extras.once
        task.holds = sum(_HOLDS.get(each, 0) for each in progress.holds)
        task.numbered, task.own = progress.numbered, extras.own or None
        task.failures, task.losses = progress.failures, progress.losses
        task.last_run, task.last_outcome = optional_micros(progress.last_run), progress.last_outcome
        # Format 1 knows only when the last run began.
        began = task.last_run if task.last_outcome == "succeeded" else None
        task.last_success = optional_micros(progress.succeeded_at) or began
        task.failing_since = optional_micros(extras.failing_since)
        task.suspended_by = extras.suspended_by
        if task.failures:
            run = history.last_failure(self._tx.session, task.id)
            task.failures -= 1  # `note_failure` counts the last failure again.
            at = run.finished_at if run else task.last_run or self._tx.now
            note_failure(task, (run and run.error) or "its run has failed", at)
        task.watched_since = optional_micros(extras.watched_since)
        task.alerted = sum(flag for kind, flag in FLAGS.items() if kind in extras.alerted)
        task.followed = bool(extras.links)
        task.repeating_followers = sum(link.lasting for link in extras.links)
        if progress.finished_at is not None:
            task.phase = REMOVED if task.holds & Hold.REMOVED else "done"
            task.phase_at = micros(progress.finished_at)
        if (declared := extras.declared) is not None:
            task.edited, task.declared_data = " ".join(declared.edited), declared.data
            definition, task.declared_schedule = declared.task
            task.declared_definition = _without_followed(definition)

    def _convert_jobs(self) -> None:
        task, progress, extras = self._task, self._progress, self._extras
        is_pending = task.one_shot and (progress.next_at is not None or extras.waits)
        for each in progress.occurrences:
            # Format 1 did not mark a run that belongs to a removed task with the same id, or to the
            # time that a one-shot had before it was moved.
            if each.ending == "removed" and not task.holds & Hold.REMOVED:
                each.order = each.order or task.added - 1
            elif is_pending and each.attempt and not each.manual:
                each.superseded = True
            self._add_job(each, Stage.OPEN)
            if task.one_shot and not (task.own or each.manual or each.superseded or each.order):
                task.own = each.number
        if (backlog := extras.backlog) is not None:
            numbers = range(backlog.first_page, backlog.last_page + 1)
            ids = (old.entry_id("backlog", f"{task.added:x}.{page}", task.id) for page in numbers)
            for _, page in self._tables.get(ids):
                for each in decoded(page and page.data, list[old.Occurrence]) or ():
                    self._add_job(each, Stage.BACKLOG)
        if extras.given_up is not None:
            self._add_job(extras.given_up, Stage.FAILED).due_at = task.last_run or self._tx.now
        if progress.gave_up:
            task.given_up = extras.given_up.number if extras.given_up else 0
        if is_pending:
            self._add_own_job()

    def _add_own_job(self) -> None:
        """Create the job of a one-shot that was not due yet, with the number it would have had."""
        tx, task, progress, extras = self._tx, self._task, self._progress, self._extras
        due, task.next_at = progress.next_at or progress.anchor, None
        task.own = extras.own or task.numbered + 1
        task.numbered = max(task.numbered, task.own)
        options = tx.definition(task).options
        own = old.Occurrence(due, task.own, due, keeps_result=bool(extras.own))
        job = self._add_job(own, Stage.WAITING if extras.waits else Stage.OPEN)
        if options.catch_up is CatchUp.SKIP and due >= progress.anchor and not extras.waits:
            # If the job's time has passed while no node ran, `settle` would take the job for one
            # that was added late, and let it run.
            jobs.route(tx, task, job)
            route = decode_route(job.route)
            job.route, job.queue = encode_route(route._replace(mode=route.mode | RouteFlag.EXPIRES))
            job.state = State.SCHEDULED

    def _add_job(self, old_job: old.Occurrence, stage: int) -> JobRow:
        tx, task = self._tx, self._task
        times = micros(old_job.scheduled_for), micros(old_job.available_at)
        job = JobRow(task.id, stage, old_job.order or task.added, old_job.number, *times)
        job.attempt, job.retries, job.keeps_result = (
            old_job.attempt,
            old_job.retries,
            old_job.keeps_result,
        )
        job.extra, job.superseded, job.inbox = (
            old_job.extra or old_job.manual,
            old_job.superseded,
            old_job.inbox,
        )
        if trace := old_job.trace or (self._extras.trace if task.one_shot else None):
            job.headers = json.dumps(trace)
        if old_job.matched:
            job.matched = json.dumps({each: micros(due) for each, due in old_job.matched.items()})
        if old_job.pinned is not None:
            job.pinned, job.data, job.definition = (
                True,
                old_job.pinned.data,
                old_job.pinned.definition,
            )
        if old_job.manual:
            jobs.let_pass_holds(tx, task, job)
        if old_job.lease is not None:  # A node records the run as lost, as after any crash.
            job.state, job.output = State.RUNNING, old_job.output
            job.started_at = micros(old_job.started_at or old_job.available_at)
            job.holder, job.claim, job.node = (
                old_job.lease.holder,
                old_job.lease.token,
                old_job.lease.node,
            )
            job.stopping = old_job.ending and _ENDINGS[old_job.ending]
        self._failed += stage == Stage.FAILED
        tx.add_job(task, job)
        return job

    def _convert_mail(self, mail: old.Mail) -> None:
        """Number the letters from 1, so that a job's count of letters is its last one's number."""
        task, letters = self._task, list[LetterRow]()
        numbers = (number for start, end in mail.spans for number in range(start, end))
        ids = (old.entry_id("letter", f"{task.added:x}.{number}", task.id) for number in numbers)
        for task.mail, (_, entry) in enumerate(self._tables.get(ids), 1):
            body = (entry and entry.data) or "null"
            letters.append(LetterRow(task.id, task.mail, len(body.encode()), body))
            if len(letters) == PAGE:
                self._tx.session.insert(LETTERS, letters)
                letters = []
        self._tx.session.insert(LETTERS, letters)
        task.posted, task.mail_newest = task.mail, micros(mail.newest_at)
        task.mail_oldest = micros(mail.oldest_at) if mail.fires else None

    def _convert_join(self, name: str) -> None:
        tx, task, tables = self._tx, self._task, self._tables
        [(_, entry)] = tables.get([old.entry_id("join", name)])
        join = decoded(entry and entry.data, old.Join) or old.Join()
        task.join_id, ids = join_number(name), followed_ids(tx, task)
        results = tables.get(old.entry_id("input", name, None, each) for each in ids)
        dependencies, pruned = [], []
        for (upstream, record), (_, result) in zip(tables.get(ids), results, strict=True):
            progress = record and _progress_of(record)
            links = progress.extras.links if progress else ()
            link = next((each for each in links if each.join == name), None)
            # The follower waits for a damaged task until that is added again.
            if record and not progress:
                once = task.one_shot or type(tx.packing.unpack_schedule(record.schedule)) is Once
                link = old.Link(name, once, lasting=not task.one_shot)
            row = DependencyRow(task.join_id, upstream, task.id, link is None or link.once, "")
            _set_state(row, link, join)
            row.reach = span(schedule.within) if type(schedule := tx.schedule(task)) is After else 0
            row.result = result and result.data
            dependencies.append(row)
            if link is None:
                pruned.append(row)
        # Of the one-shots that have been pruned, the join knows only how many had failed.
        unknown = join.failed - sum(row.state == Upstream.FAILED for row in dependencies)
        for row in [each for each in pruned if each.result is None][: max(0, unknown)]:
            row.state, row.cause = Upstream.FAILED, join.cause
        tx.session.insert(DEPENDENCIES, dependencies)
        self._convert_held(join)

    def _convert_held(self, join: old.Join) -> None:
        """Create a job for each complete set of runs that was waiting for the follower's one-shots.

        If one of those one-shots has failed, the jobs are skipped until it is retried.
        """
        tx, task = self._tx, self._task
        schedule = tx.schedule(task)
        skipped = join.failed and not (type(schedule) is After and schedule.always)
        for firing in join.held:
            task.numbered += 1
            held = old.Occurrence(
                firing.due, task.numbered, firing.due, extra=True, matched=firing.matched
            )
            held.keeps_result = tx.definition(task).options.keep_result
            job = self._add_job(held, Stage.FAILED if skipped else Stage.WAITING)
            if skipped:
                job.state, job.due_at = State.SKIPPED, tx.now


def _set_state(row: DependencyRow, link: old.Link | None, join: old.Join) -> None:
    if not row.once:
        row.state = Upstream.PRESENT
        if absence := join.absent.get(row.upstream):
            row.state, row.cause = Upstream.ABSENT, absence[2]
            row.absent_from, row.absent_until = micros(absence[0]), micros(absence[1])
    elif link is None or link.state == "":
        row.state = Upstream.SUCCEEDED
    else:
        row.state = Upstream.PENDING if link.state is None else Upstream.FAILED
        row.cause = link.state
