"""Converting a task of format 1 or 2, with its jobs, its letters and its dependencies."""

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
from actors._engine import jobs
from actors._engine.alerts import FLAGS
from actors._engine.holds import Hold
from actors._engine.linking import Upstream, followed_ids
from actors._engine.routes import digest
from actors._engine.settling import REMOVED, describe
from actors._engine.transaction import Transaction
from actors._model.times import micros, optional_micros
from actors._upgrade import old_format as old
from actors._upgrade.old_tables import PAGE, OldTables, decoded
from actors._values import EARLIEST

_HOLDS = {
    "paused": Hold.PAUSED,
    "disabled": Hold.DISABLED,
    "suspended": Hold.SUSPENDED,
    "retired": Hold.RETIRED,
    "removed": Hold.REMOVED,
}


def join_number(name: str) -> int:
    return digest(f"join {name}")


def _progress_of(record: old.Record) -> old.Progress | None:
    progress = decoded(record.progress, old.Progress)
    # Format 1 wrote the earliest instant in place of progress that it could not read.
    sound = progress is not None and progress.anchor.tzinfo and progress.anchor != EARLIEST
    return progress if sound else None


def convert(tx: Transaction, tables: OldTables, record: old.Record) -> None:
    task = TaskRow(record.id, record.added, record.definition, record.schedule, tx.now)
    task.data, task.state = record.data, record.state
    if (progress := _progress_of(record)) is None:
        # With a schedule that cannot be read, it is `missing` until it is added again.
        task.schedule, task.next_at = (
            f"the times of this task were damaged: {record.schedule}",
            tx.now,
        )
    tx.assume_absent(task.id)
    tx.create(task)
    describe(tx, task, tx.definition(task), tx.schedule(task))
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

    def run(self) -> None:
        self._copy_columns()
        self._convert_jobs()
        if self._extras.mail is not None:
            self._convert_mail(self._extras.mail)
        if self._extras.join is not None:
            self._convert_join(self._extras.join)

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
        task.failing_since, task.suspended_by = (
            optional_micros(extras.failing_since),
            extras.suspended_by,
        )
        task.watched_since = optional_micros(extras.watched_since)
        task.alerted = sum(flag for kind, flag in FLAGS.items() if kind in extras.alerted)
        task.followed = bool(extras.links)
        task.repeating_followers = sum(link.lasting for link in extras.links)
        if progress.finished_at is not None:
            task.phase = REMOVED if task.holds & Hold.REMOVED else "done"
            task.phase_at = micros(progress.finished_at)
        if (declared := extras.declared) is not None:
            task.edited, task.declared_data = " ".join(declared.edited), declared.data
            task.declared_definition, task.declared_schedule = declared.task

    def _convert_jobs(self) -> None:
        task, progress, extras = self._task, self._progress, self._extras
        task.ended = max(0, task.numbered - len(progress.occurrences))
        for each in progress.occurrences:
            self._add(each, Stage.OPEN)
            if task.one_shot and not (extras.own or each.manual or each.superseded or each.order):
                task.own = each.number
        if (backlog := extras.backlog) is not None:
            numbers = range(backlog.first_page, backlog.last_page + 1)
            ids = (old.entry_id("backlog", f"{task.added:x}.{page}", task.id) for page in numbers)
            for _, page in self._tables.get(ids):
                for each in decoded(page and page.data, list[old.Occurrence]) or ():
                    self._add(each, Stage.BACKLOG)
        if extras.given_up is not None:
            failed = self._add(extras.given_up, Stage.FAILED)
            failed.due_at = task.last_run or self._tx.now
        if progress.gave_up:
            task.given_up = extras.given_up.number if extras.given_up else 0
        if task.one_shot and (progress.next_at is not None or extras.waits):
            # Its time had yet to become a job, and gets the number that it would have had.
            due, task.next_at = progress.next_at or progress.anchor, None
            task.own = extras.own or task.numbered + 1
            task.ended -= bool(extras.own)
            task.numbered = max(task.numbered, task.own)
            own = old.Occurrence(due, task.own, due, keeps_result=bool(extras.own))
            self._add(own, Stage.WAITING if extras.waits else Stage.OPEN)

    def _add(self, occurrence: old.Occurrence, stage: int) -> JobRow:
        tx, task, o = self._tx, self._task, occurrence
        times = micros(o.scheduled_for), micros(o.available_at)
        job = JobRow(task.id, stage, o.order or task.added, o.number, *times)
        job.attempt, job.retries, job.keeps_result = o.attempt, o.retries, o.keeps_result
        job.extra, job.superseded, job.inbox = o.extra or o.manual, o.superseded, o.inbox
        if trace := o.trace or (self._extras.trace if task.one_shot else None):
            job.trace = json.dumps(trace)
        if o.matched:
            job.matched = json.dumps({each: micros(due) for each, due in o.matched.items()})
        if o.pinned is not None:
            job.pinned, job.data, job.definition = True, o.pinned.data, o.pinned.definition
        if o.manual:
            jobs.ask_past_holds(tx, task, job)
        if o.lease is not None:  # A node records the run as lost, as after any crash.
            job.state, job.started_at, job.output = (
                State.RUNNING,
                optional_micros(o.started_at),
                o.output,
            )
            job.holder, job.claim, job.node = o.lease.holder, o.lease.token, o.lease.node
            job.stopping = o.ending
        tx.add_job(task, job)
        return job

    def _convert_mail(self, mail: old.Mail) -> None:
        """The letters are numbered from 1, so that a count of the oldest is a letter's number."""
        task, letters = self._task, list[LetterRow]()
        numbers = (number for start, end in mail.spans for number in range(start, end))
        ids = (old.entry_id("letter", f"{task.added:x}.{number}", task.id) for number in numbers)
        for task.mail, (_, entry) in enumerate(self._tables.get(ids), 1):  # noqa: B020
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
            link = (
                next((e for e in progress.extras.links if e.join == name), None)
                if progress
                else None
            )
            row = DependencyRow(task.join_id, upstream, task.id, link is None or link.once, "")
            _set_state(row, link, join)
            row.result = result and result.data
            dependencies.append(row)
            pruned += [] if link else [row]
        # Of the one-shots that have been pruned, the join knows only how many had failed.
        unknown = join.failed - sum(row.state == Upstream.FAILED for row in dependencies)
        for row in [each for each in pruned if each.result is None][: max(0, unknown)]:
            row.state, row.cause = Upstream.FAILED, join.cause
        tx.session.insert(DEPENDENCIES, dependencies)
        for firing in join.held:
            task.numbered += 1
            held = old.Occurrence(firing.due, task.numbered, firing.due, extra=True)
            held.matched, held.keeps_result = (
                firing.matched,
                tx.definition(task).options.keep_result,
            )
            self._add(held, Stage.WAITING)


def _set_state(row: DependencyRow, link: old.Link | None, join: old.Join) -> None:
    if not row.once:
        row.state = Upstream.PRESENT
        if absence := join.absent.get(row.upstream):
            row.state, row.cause = Upstream.ABSENT, absence[2]
            row.absent_from, row.absent_until = micros(absence[0]), micros(absence[1])
    elif link is None or link.state == "":
        row.state = Upstream.SUCCEEDED
    else:
        row.state, row.cause = (
            Upstream.PENDING if link.state is None else Upstream.FAILED,
            link.state,
        )
