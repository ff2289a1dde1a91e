"""The rules for a long queue of occurrences. Most wait in pages, so that the row stays small."""

from collections.abc import Sequence

from actors._model import entries
from actors._model.row import Backlog, Occurrence, Row
from actors._model.transaction import Transaction

PAGE_SIZE = 50


def enqueue(tx: Transaction, row: Row, occurrences: Sequence[Occurrence]) -> None:
    """Behind all others, whatever the task's `overlap`."""
    if (backlog := row.extras.backlog) is None:
        room = max(0, PAGE_SIZE - len(_idle(row)))
        row.occurrences += tuple(occurrences[:room])
        if not (rest := list(occurrences[room:])):
            return
        backlog = Backlog(rest[0].number, rest[0].number, rest[0].number, 0)
        count = len(rest)
    else:
        rest = [*_read_page(tx, row, backlog.last_page), *occurrences]
        count = backlog.count + len(occurrences)
    for page, start in enumerate(range(0, len(rest), PAGE_SIZE), backlog.last_page):
        content = entries.encode(rest[start : start + PAGE_SIZE])
        entries.put(tx, _page_id(row, page), content, lasting=True)
    row._set(backlog=Backlog(backlog.first_page, page, backlog.first_number, count))


def refill(tx: Transaction, row: Row) -> None:
    if row.extras.backlog is not None and len(_idle(row)) < PAGE_SIZE // 2:
        row.occurrences += _take_page(tx, row, row.extras.backlog)


def read_all(tx: Transaction, row: Row) -> list[Occurrence]:
    if (backlog := row.extras.backlog) is None:
        return []
    pages = range(backlog.first_page, backlog.last_page + 1)
    tx.prefetch(page_ids(row))
    return [each for page in pages for each in _read_page(tx, row, page)]


def page_ids(row: Row) -> list[str]:
    if (backlog := row.extras.backlog) is None:
        return []
    return [_page_id(row, page) for page in range(backlog.first_page, backlog.last_page + 1)]


def take_all(tx: Transaction, row: Row) -> list[Occurrence]:
    taken = read_all(tx, row)
    while backlog := row.extras.backlog:
        _take_page(tx, row, backlog)
    return taken


def _take_page(tx: Transaction, row: Row, backlog: Backlog) -> tuple[Occurrence, ...]:
    page = _read_page(tx, row, backlog.first_page)
    entries.delete(tx, _page_id(row, backlog.first_page))
    if backlog.first_page == backlog.last_page:
        row._set(backlog=None)
    else:
        following = page[-1].number + 1 if page else backlog.first_number
        left = backlog.count - len(page)
        row._set(backlog=Backlog(backlog.first_page + 1, backlog.last_page, following, left))
    return page


def _read_page(tx: Transaction, row: Row, page: int) -> tuple[Occurrence, ...]:
    return entries.read(tx, _page_id(row, page), tuple[Occurrence, ...]) or ()


def _page_id(row: Row, page: int) -> str:
    return entries.entry_id("backlog", f"{row.order:x}.{page}", row.id)


def _idle(row: Row) -> list[Occurrence]:
    return [each for each in row.occurrences if not each.lease]
