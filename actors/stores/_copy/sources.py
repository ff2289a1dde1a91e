"""Reading all that a store holds, page by page, without changing it."""

import functools
import itertools
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Set
from typing import TypeVar

from actors._errors import StoreError
from actors._model.entries import result_id
from actors._model.row import Row
from actors._model.rules import backlog, mail
from actors._tasks.keys import OccurrenceId
from actors.stores._contract import HistoryQuery, Lacking, Store, TaskQuery
from actors.stores._copy import tables
from actors.stores._copy.tables import PAGE_ROWS, RUNS, TASKS, Records, Table
from actors.stores._sql.history import dump_run
from actors.stores._sql.store import SqlStore
from actors.stores._sql.tasks import all_columns, without_group_pause

T = TypeVar("T")


class Source(ABC):
    def __init__(self, store: Store) -> None:
        self.store = store

    @abstractmethod
    def size(self) -> int:
        """About how many records there are. It refuses a store that cannot be read whole."""

    @abstractmethod
    def pages(self, table: Table) -> Iterator[Records]:
        """Runs come oldest first."""


class SqlSource(Source):
    store: SqlStore

    def size(self) -> int:
        store = self.store
        found = store._read(lambda session: store._schema.stored_format(session, store._name))
        if not store._schema.is_current(found):
            raise StoreError(
                f"{store._name} has the older format {found}, and a copy never changes its source. "
                "Back it up, upgrade it with 'actors list --store URL', and copy it then"
            )
        return store._read(lambda session: sum(tables.count(session, t) for t in (TASKS, RUNS)))

    def pages(self, table: Table) -> Iterator[Records]:
        after: object = None
        while True:
            read = functools.partial(tables.page_after, table=table, after=after)
            page, after = self.store._read(read)
            if not page:
                return
            yield page


class CustomSource(Source):
    """A user's own store, through the methods of the contract."""

    def size(self) -> int:
        if self.store.removed_rows() is None:
            for row in self._tasks():
                if row.extras.join or row.definition.options.limit:
                    raise StoreError(
                        f"the task {row.id!r} has {'After' if row.extras.join else 'a limit'}, "
                        f"whose hidden rows {type(self.store).__name__} cannot list. "
                        "Give that class the method removed_rows"
                    )
        stats = self.store.count(self.store.now(), Lacking())
        return sum(stats.tasks.values()) + sum(stats.runs.values())

    def pages(self, table: Table) -> Iterator[Records]:
        return self._runs() if table is RUNS else self._rows(self.store.paused_groups())

    def _rows(self, paused: Set[str]) -> Iterator[Records]:
        removed = self.store.removed_rows()
        rows = itertools.chain(self._tasks(), self._named_rows() if removed is None else removed)
        for page in _batches(rows):
            yield [all_columns(without_group_pause(r) if r.group in paused else r) for r in page]

    def _tasks(self) -> Iterator[Row]:
        now, after = self.store.now(), None
        while page := self.store.find(TaskQuery(now=now, after=after, limit=PAGE_ROWS)):
            yield from page
            after = page[-1].id

    def _named_rows(self) -> Iterator[Row]:
        """The removed rows that the tasks and the history lead to."""
        named = self._get(run[0] for page in self._runs() for run in page)
        removed = {r.id: r for r in itertools.chain(self.store.running(), named) if r.removed}
        yield from removed.values()
        owners = itertools.chain(self._tasks(), removed.values())
        yield from self._get(entry for row in owners for entry in _entries_of(row))

    def _get(self, ids: Iterable[str]) -> Iterator[Row]:
        for batch in _batches(ids):
            yield from self.store.get(set(batch)).values()

    def _runs(self) -> Iterator[Records]:
        # The history is listed newest first, so find its pages and then read them in reverse.
        queries = [HistoryQuery(limit=PAGE_ROWS)]
        while (cursor := self.store.history(queries[-1]).next) is not None:
            queries.append(HistoryQuery(before=int(cursor), limit=PAGE_ROWS))
        for query in reversed(queries):
            if runs := list(self.store.history(query)):
                yield [(*dump_run(run), 0) for run in reversed(runs)]


def _entries_of(row: Row) -> Iterator[str]:
    yield from mail.letter_ids(row)
    yield from backlog.page_ids(row)
    if row.definition.options.keep_result or row.extras.own:
        for number in range(row.numbered + 1):
            yield result_id(OccurrenceId(row.id, row.order, number))


def _batches(items: Iterable[T]) -> Iterator[list[T]]:
    rest = iter(items)
    while batch := list(itertools.islice(rest, PAGE_ROWS)):
        yield batch
