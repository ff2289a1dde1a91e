"""Stored mail. A job's inbox is the letters up to a number, which is fixed at its first start."""

import itertools
import json
from collections.abc import Collection, Iterable

from actors._db.tables import LETTER_KEYS, LETTERS, JobRow, LetterKeyRow, LetterRow, Row, TaskRow
from actors._engine import jobs
from actors._engine.routes import digest
from actors._engine.transaction import TaskChange, Transaction
from actors._errors import MailboxFull
from actors._tasks.context import Letter
from actors._tasks.policies import Overlap

MAX_WAITING = 100_000
MAX_INBOX = 1000
MAX_INBOX_BYTES = 16 * 2**20


class _Envelope(Row):
    number: int
    size: int
    channel: int


class Post(TaskChange, frozen=True):
    letter: Letter

    def apply(self, tx: Transaction) -> bool:
        return bool(post(tx, [self.letter]))


class ClearMail(TaskChange, frozen=True):
    count: int | None
    number: int | None

    def apply(self, tx: Transaction) -> int:
        task = tx.require(self.task_id)
        in_use = [job.inbox or 0 for job in tx.jobs(task) if job.added == task.added]
        spared = max(in_use, default=0)
        only = "" if self.number is None else f"AND number = {self.number:d}"
        return drop(tx, task, f"(number > {spared} OR channel <> 0) {only}", self.count)


def post(tx: Transaction, sent: Iterable[Letter]) -> int:
    """Store letters, and return how many. A letter whose key has been seen before is dropped."""
    letters = []
    for task_id, body, topic, key in sent:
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
        if key is not None and _has_seen(tx, task, key):
            continue
        task.mail += 1
        task.posted += 1
        if topic:
            task.topical_mail += 1
        else:
            task.mail_oldest, task.mail_newest = task.mail_oldest or tx.now, tx.now
        size = len(body.encode())
        letters.append(LetterRow(task_id, task.posted, size, body, topic, _channel(topic), tx.now))
        for job in tx.jobs(task):
            if job.topics and topic in json.loads(job.topics):
                jobs.wake(tx, job)
    tx.session.insert(LETTERS, letters)
    return len(letters)


def _has_seen(tx: Transaction, task: TaskRow, key: str) -> bool:
    """Return whether the task has seen this key, and record it if not.

    The task's lock protects its keys.
    """
    row = LetterKeyRow(digest(f"{task.id} {task.added} {key}"), tx.now)
    earlier = tx.session.get(LETTER_KEYS, [(row.digest,)])
    if earlier and earlier[0].seen_at >= tx.now - tx.node.keep:
        return True
    tx.session.replace(LETTER_KEYS, [row])
    return False


def _channel(topic: str) -> int:
    return digest(topic) if topic else 0


def has_letter(tx: Transaction, task: TaskRow, topics: Collection[str]) -> bool:
    return any(_envelopes(tx, task, f"channel = {_channel(each)}", 1) for each in set(topics))


def take(tx: Transaction, task: TaskRow, topic: str, posted_by: int | None) -> str | None:
    """Consume the oldest letter of the topic, unless it was posted after `posted_by`."""
    where, limit = "task_id = ? AND channel = ?", int(bool(task.mail))
    for letter in tx.session.select(
        LETTERS, where, task.id, _channel(topic), order="number", limit=limit
    ):
        if posted_by is None or letter.posted_at <= posted_by:
            drop(tx, task, f"number = {letter.number}")
            return letter.body
    return None


def read_inbox(tx: Transaction, task: TaskRow, job: JobRow) -> list[str]:
    """Return the letters for an attempt that is starting. The first attempt fixes the inbox."""
    if task.mail == task.topical_mail:
        return []
    if not job.attempt and not any(
        each.inbox for each in tx.jobs(task) if each.added == task.added
    ):
        oldest = _envelopes(tx, task, "channel = 0", MAX_INBOX)
        sizes = itertools.accumulate(each.size for each in oldest)
        fitting = [
            each for each, size in zip(oldest, sizes, strict=True) if size <= MAX_INBOX_BYTES
        ]
        job.inbox, task.mail_oldest = fitting[-1].number if fitting else None, None
    if job.inbox is None:
        return []
    where = "task_id = ? AND channel = 0 AND number <= ?"
    return [
        each.body for each in tx.session.select(LETTERS, where, task.id, job.inbox, order="number")
    ]


def after_success(
    tx: Transaction, task: TaskRow, job: JobRow, *, read: bool, received: bool
) -> None:
    """Consume the job's letters if its run has read them. Otherwise keep them for a later run."""
    if job.inbox is not None and job.added == task.added and task.mail > task.topical_mail:
        task.mail_unread = not (read or received)
        if task.mail_unread:
            return
        if read:
            drop(tx, task, f"channel = 0 AND number <= {job.inbox}")
    if task.mail > task.topical_mail:
        task.mail_oldest = task.mail_oldest or job.scheduled_for


def drop(tx: Transaction, task: TaskRow, where: str = "TRUE", count: int | None = None) -> int:
    """Delete the letters that match, or the oldest few of those. Return how many."""
    dropped = _envelopes(tx, task, where, count)
    tx.session.delete(LETTERS, [(task.id, each.number) for each in dropped])
    task.mail -= len(dropped)
    task.topical_mail -= sum(bool(each.channel) for each in dropped)
    if task.mail == task.topical_mail:
        task.mail_oldest, task.mail_newest, task.mail_unread = None, None, False
    return len(dropped)


def _envelopes(tx: Transaction, task: TaskRow, where: str, limit: int | None) -> list[_Envelope]:
    if not task.mail or limit == 0:
        return []
    source = f"actors_letters WHERE task_id = ? AND {where} ORDER BY number"
    ending = f"{'' if limit is None else f'LIMIT {limit:d}'} {tx.session.latest}"
    return tx.session.rows(_Envelope, f"{source} {ending}", task.id)
