"""Copying a store into an empty one. It takes one transaction, so a killed copy leaves nothing."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

from actors._db.database import Database, Work
from actors._db.session import Outdated, Session, clauses
from actors._db.tables import CONTENT, R, Table
from actors._engine.nodes import all_nodes
from actors._errors import StoreError
from actors._model.times import SECOND, micros
from actors._tasks.packing import Packed

Progress = Callable[[int, int], object]
"""Called with the number of rows that are done, and the number of all rows."""

PAGE = 500
PAGE_SIZE = 4 * 2**20
"""A page takes no further row once its text has this many characters."""

LONG_TRANSACTION = 600_000
"""The copy waits for its source, so it gets the time limits of this many more rows."""


def _pages_of(read: Callable[[Work[Any]], Any], table: Table[R]) -> Iterator[list[R]]:
    """Yield all the rows of a table, a page at a time, in the order of their keys."""
    order = ", ".join(table.key)
    texts = [each.name for each in table.columns.values() if each.kind in (str, Packed)]
    size = " + ".join(f"coalesce(length({name}), 0)" for name in texts) or "0"

    def select(where: str, *values: object) -> list[R]:
        def work(session: Session) -> list[R]:
            sql = f"SELECT {size} FROM {table.name} WHERE {where} {clauses(order, PAGE)}"
            totals = itertools.accumulate(each for (each,) in session.fetch(sql, *values))
            limit = min(PAGE, 1 + sum(total <= PAGE_SIZE for total in totals))
            return session.select(table, where, *values, order=order, limit=limit)

        rows: list[R] = read(work)
        return rows

    def after(key: tuple[Any, ...]) -> Iterator[list[R]]:
        # Each query is one range of the index. MySQL would scan for a comparison of whole keys.
        for length in reversed(range(len(key))):
            same = "".join(f"{name} = ? AND " for name in table.key[:length])
            yield select(f"{same}{table.key[length]} > ?", *key[: length + 1])

    page = select("TRUE")
    while page:
        yield page
        last = table.key_of(page[-1])
        page = next(filter(None, after(last)), [])
        if page and table.key_of(page[-1]) == last:
            raise _difference(f"the row {last!r} of {table.name}")


class Copying:
    """One copy. The source is read twice: to write the target, and to compare the two."""

    def __init__(self, source: Database, target: Database, progress: Progress) -> None:
        self._source = source
        self._target = target
        self._progress = progress
        self._done = self._total = 0

    def run(self) -> None:
        source, target = self._source, self._target
        if not (found := source.inspect()):
            raise StoreError(f"{source.name} is a database, but holds no tasks yet")
        source.check_format(found)
        source.read(lambda session: _require_no_node(source, session, "source"))
        self._total = 2 * source.read(_count_rows)
        try:
            target.open()
        except Outdated:
            raise _occupied(target) from None
        size = self._total + LONG_TRANSACTION
        target.write(self._copy, size=size)

    def _copy(self, into: Session) -> None:
        self._done = 0  # The database may have rolled a first try back.
        into.begin()
        _require_no_node(self._target, into, "target")
        if _count_rows(into):
            raise _occupied(self._target)
        for table in CONTENT:
            for page in self._pages(table):
                into.insert(table, page)
        into.continue_numbering()
        for table in CONTENT:
            # Compare row by row. The pages may differ, since MySQL measures text in bytes.
            originals = itertools.chain.from_iterable(self._pages(table))
            copies = itertools.chain.from_iterable(_pages_of(lambda work: work(into), table))
            for one, other in itertools.zip_longest(originals, copies):
                if one != other:
                    raise _difference(f"the row {table.key_of(one or other)!r} of {table.name}")
        self._source.read(lambda session: _require_no_node(self._source, session, "source"))
        _require_no_node(self._target, into, "target")

    def _pages(self, table: Table[R]) -> Iterator[list[R]]:
        for page in _pages_of(self._source.read, table):
            yield page
            self._done += len(page)
            self._progress(min(self._done, self._total), self._total)


def _count_rows(session: Session) -> int:
    return sum(session.fetch(f"SELECT count(*) FROM {table.name}")[0][0] for table in CONTENT)


def _require_no_node(database: Database, session: Session, role: str) -> None:
    now = micros(database.now())
    if live := [each for each in all_nodes(session) if each.expires_at > now]:
        left = (max(each.expires_at for each in live) - now) / SECOND
        raise StoreError(
            f"the {role} has a live node: {', '.join(sorted(each.name for each in live))}. Stop it "
            f"first. If it was killed, wait {left:.0f} s for its lease to end"
        )


def _occupied(target: Database) -> StoreError:
    return StoreError(f"the target must be empty, but {target!r} has tasks, runs or pauses")


def _difference(what: str) -> StoreError:
    return StoreError(
        f"nothing was copied, because the copy differed from the source in {what}. Either another "
        "program wrote to one of the stores meanwhile, and must be stopped, or that is damaged"
    )
