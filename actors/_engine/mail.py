"""Stored mail. A job's inbox is the letters up to a number, which is fixed at its first start."""

import itertools

from actors._db.tables import LETTERS, JobRow, LetterRow, Row, TaskRow
from actors._engine.transaction import TaskChange, Transaction
from actors._errors import MailboxFull
from actors._tasks.policies import Overlap

MAX_WAITING = 100_000
MAX_INBOX = 1000
MAX_INBOX_BYTES = 16 * 2**20


class _Envelope(Row):
    number: int
    size: int


class Post(TaskChange, frozen=True):
    message: str  # As JSON.

    def apply(self, tx: Transaction) -> None:
        post(tx, [(self.task_id, self.message)])


class ClearMail(TaskChange, frozen=True):
    count: int | None

    def apply(self, tx: Transaction) -> int:
        task = tx.require(self.task_id)
        in_use = [job.inbox or 0 for job in tx.jobs(task) if job.added == task.added]
        return drop(tx, task, after=max(in_use, default=0), count=self.count)


def post(tx: Transaction, messages: list[tuple[str, str]]) -> None:
    letters = []
    for task_id, body in messages:
        task = tx.require(task_id)
        definition = tx.definition(task)
        if definition.code.is_command:
            raise TypeError(f"{task_id!r} takes no mail: it is a command")
        if definition.options.overlap is Overlap.ALLOW:
            raise ValueError(
                f"{task_id!r} takes no stored mail: "
                "with overlap='allow' its runs would share letters"
            )
        if task.mail >= MAX_WAITING:
            raise MailboxFull(f"{MAX_WAITING} letters are already waiting for {task_id!r}")
        task.mail += 1
        task.posted += 1
        task.mail_oldest, task.mail_newest = task.mail_oldest or tx.now, tx.now
        letters.append(LetterRow(task_id, task.posted, len(body.encode()), body))
    tx.session.insert(LETTERS, letters)


def read_inbox(tx: Transaction, task: TaskRow, job: JobRow) -> list[str]:
    """The letters for an attempt that is about to start. A first attempt takes those that wait."""
    if not task.mail:
        return []
    if not job.attempt and not any(
        each.inbox for each in tx.jobs(task) if each.added == task.added
    ):
        oldest = _envelopes(tx, task, 0, task.posted, MAX_INBOX)
        sizes = itertools.accumulate(each.size for each in oldest)
        fitting = [
            each for each, size in zip(oldest, sizes, strict=True) if size <= MAX_INBOX_BYTES
        ]
        job.inbox, task.mail_oldest = fitting[-1].number if fitting else None, None
    if job.inbox is None:
        return []
    where = "task_id = ? AND number <= ?"
    return [
        each.body for each in tx.session.select(LETTERS, where, task.id, job.inbox, order="number")
    ]


def after_success(tx: Transaction, task: TaskRow, job: JobRow, *, read: bool) -> None:
    """Consume the job's letters if its run has read them. Otherwise they wait for one that does."""
    if job.inbox is not None and job.added == task.added:
        task.mail_unread = not read
        if not read:
            return
        drop(tx, task, until=job.inbox)
    if task.mail:
        task.mail_oldest = task.mail_oldest or job.scheduled_for


def drop(
    tx: Transaction,
    task: TaskRow,
    *,
    after: int = 0,
    until: int | None = None,
    count: int | None = None,
) -> int:
    """Delete the letters in a span of numbers, or the oldest few of those. Return how many."""
    if not task.mail or count == 0:
        return 0
    dropped = _envelopes(tx, task, after, task.posted if until is None else until, count)
    tx.session.delete(LETTERS, [(task.id, each.number) for each in dropped])
    task.mail -= len(dropped)
    if not task.mail:
        task.mail_oldest, task.mail_newest, task.mail_unread = None, None, False
    return len(dropped)


def _envelopes(
    tx: Transaction, task: TaskRow, after: int, until: int, limit: int | None
) -> list[_Envelope]:
    source = "actors_letters WHERE task_id = ? AND number > ? AND number <= ? ORDER BY number"
    ending = f"{'' if limit is None else f'LIMIT {limit:d}'} {tx.session.latest}"
    return tx.session.rows(_Envelope, f"{source} {ending}", task.id, after, until)
