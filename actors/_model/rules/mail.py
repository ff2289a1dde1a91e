"""The rules for stored mail. An occurrence's inbox is a count of the oldest letters."""

import itertools
from collections.abc import Iterator

from msgspec.structs import replace

from actors._errors import MailboxFull
from actors._model import entries
from actors._model.row import Mail, Occurrence, Row
from actors._model.transaction import TaskChange, Transaction
from actors._tasks.policies import Overlap

MAX_WAITING = 100_000
MAX_INBOX = 1000
MAX_INBOX_BYTES = 16 * 2**20


class Post(TaskChange, frozen=True):
    message: str  # as JSON

    def apply(self, tx: Transaction) -> None:
        post(tx, self.task_id, self.message)


class ClearMail(TaskChange, frozen=True):
    count: int | None

    def apply(self, tx: Transaction) -> int:
        row = tx.require(self.task_id)
        if (mail := row.extras.mail) is None:
            return 0
        in_use = max((each.inbox or 0 for each in row.own_occurrences), default=0)
        count = mail.count - in_use if self.count is None else min(self.count, mail.count - in_use)
        row = tx.edit(row)
        _drop(tx, row, in_use, count)
        if (last := row.extras.given_up) and last.inbox:
            row._set(given_up=replace(last, inbox=max(0, last.inbox - count)))
        return count


def post(tx: Transaction, task_id: str, message: str) -> None:
    row = tx.require(task_id)
    if row.definition.code.is_command:
        raise TypeError(f"{task_id!r} takes no mail: it is a command")
    if row.definition.options.overlap is Overlap.ALLOW:
        raise ValueError(
            f"{task_id!r} takes no stored mail: with overlap='allow' its runs would share letters"
        )
    mail = row.extras.mail or Mail((), 0, tx.now, tx.now)
    if mail.count >= MAX_WAITING:
        raise MailboxFull(f"{MAX_WAITING} letters are already waiting for {task_id!r}")
    *older, (start, number) = mail.spans or [(0, 0)]
    entries.put(tx, _letter_id(row, number), message, lasting=True)
    largest, oldest_at = max(mail.largest, _size(message)), mail.oldest_at if mail.fires else tx.now
    tx.edit(row)._set(mail=Mail((*older, (start, number + 1)), largest, oldest_at, tx.now, True))
    tx.followed[row.id] = None


def read_inbox(tx: Transaction, row: Row, occurrence: Occurrence) -> list[str]:
    """The letters for an attempt that begins. A first attempt takes those that wait."""
    mail = row.extras.mail
    if mail is None or (occurrence.attempt and not occurrence.inbox):
        return []
    if not occurrence.attempt and any(each.inbox for each in row.own_occurrences):
        return []  # they are another's
    ids = list(itertools.islice(letter_ids(row), occurrence.inbox or MAX_INBOX))
    letters, room, at_once = [], MAX_INBOX_BYTES, max(1, MAX_INBOX_BYTES // mail.largest)
    for index, letter in enumerate(ids):
        if index % at_once == 0:
            tx.prefetch(ids[index : index + at_once])
        text = entries.text_of(tx, letter) or "null"
        if (room := room - _size(text)) < 0:
            break
        letters.append(text)
    if not occurrence.attempt:
        row._set(mail=replace(mail, fires=False))
    return letters


def consume(tx: Transaction, row: Row, occurrence: Occurrence) -> None:
    """It has succeeded."""
    if occurrence.inbox and not occurrence.order:
        _drop(tx, row, 0, occurrence.inbox)
    if row.extras.mail is not None:
        row._set(mail=replace(row.extras.mail, fires=True))


def stop_firing(row: Row) -> None:
    """An occurrence has been dropped, and the same letters are no reason for another."""
    if row.extras.mail is not None:
        row._set(mail=replace(row.extras.mail, fires=False))


def drop_all(tx: Transaction, row: Row) -> None:
    if row.extras.mail is not None:
        _drop(tx, row, 0, row.extras.mail.count)


def _drop(tx: Transaction, row: Row, skip: int, count: int) -> None:
    """Delete `count` letters, after the oldest `skip`."""
    if (mail := row.extras.mail) is None:
        return
    spans = []
    for start, end in mail.spans:
        first = min(start + skip, end)
        last = min(first + count, end)
        skip, count = skip - (first - start), count - (last - first)
        for number in range(first, last):
            entries.delete(tx, _letter_id(row, number))
        spans += [(start, end)] if first == last else [(start, first), (last, end)]
    # The last span stays even when empty, for as long as there is mail: it has the next number.
    kept = [span for span in spans[:-1] if span[0] < span[1]] + spans[-1:]
    left = replace(mail, spans=tuple(kept))
    row._set(mail=left if left.count else None)


def letter_ids(row: Row) -> Iterator[str]:
    spans = row.extras.mail.spans if row.extras.mail else ()
    return (_letter_id(row, number) for start, end in spans for number in range(start, end))


def _letter_id(row: Row, number: int) -> str:
    return entries.entry_id("letter", f"{row.order:x}.{number}", row.id)


def _size(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode())
