"""Filling an empty store in one transaction, so that a copy that is killed leaves it empty."""

import contextlib
from collections.abc import Callable, Iterator

from actors._errors import StoreError
from actors.stores._contract import Found, HistoryQuery, Lacking, Store, Wanted, Writes
from actors.stores._copy import tables
from actors.stores._copy.sources import Source
from actors.stores._copy.tables import RUNS, TASKS, Records, Table
from actors.stores._sql import tasks
from actors.stores._sql.history import load_run
from actors.stores._sql.session import Session
from actors.stores._sql.store import SqlStore

Progress = Callable[[int, int], object]

LONG_TRANSACTION = 600_000
"""The copy has the time limits of a transaction of this many more rows, since it waits to read."""


class Copy:
    """One attempt. It reads the source twice: to write it, and to compare it with what is there."""

    def __init__(self, source: Source, size: int, progress: Progress) -> None:
        self._source = source
        self._progress = progress
        self._done, self._total = 0, 2 * size

    def into_tables(self, session: Session, target: SqlStore) -> None:
        self._done = 0  # the store may have rolled a first try back
        _require_empty(target, _has_content(session))
        for name in sorted(self._source.store.paused_groups()):
            session.insert("actors_paused_groups", ["name"], [[name]])
        for table in (TASKS, RUNS):
            for page in self._pages(table):
                session.insert(table.name, table.columns, page)
        self._compare_tasks(session)
        self._compare_runs(session)
        if tasks.paused_groups(session) != set(self._source.store.paused_groups()):
            raise _difference("the paused groups")
        self._require_no_nodes(target)

    def through_update(self, target: Store) -> None:
        """The contract has no transaction but one `update`, so all is in memory at once."""
        paused = frozenset(self._source.store.paused_groups())
        records, runs = self._read_all(TASKS), self._read_all(RUNS)
        for table, first in [(TASKS, records), (RUNS, runs)]:
            if self._read_all(table) != first:
                raise _difference("the tasks" if table is TASKS else "the history")
        self._require_no_nodes(target)
        rows = tasks.load_rows(records, paused)
        # The contract has no place for dropped occurrences, which have no attempt.
        history = [run for each in runs if (run := load_run(*each[:-1])).attempt]

        def decide(found: Found) -> Writes:
            _require_empty(target, bool(found.rows or found.paused_groups))
            return Writes(rows, (), history, paused)

        target.update(Wanted(ids := [row.id for row in rows]), decide)
        kept = len(target.get(ids)), len(target.history(HistoryQuery()))
        if kept != (len(rows), len(history)):
            raise StoreError(
                f"{target!r} was given {len(rows)} rows and {len(history)} runs, but has "
                f"{kept[0]} and {kept[1]}. Do not use it"
            )

    def _compare_tasks(self, session: Session) -> None:
        count = 0
        for page in self._pages(TASKS):
            for record in page:
                if type(record[0]) is not str:
                    raise _difference(f"the task {record[0]!r}")
            written = tables.tasks_by_id(session, [record[0] for record in page])
            for record in page:
                if written.get(record[0]) != record:
                    raise _difference(f"the task {record[0]!r}")
            count += len(page)
        if count != tables.count(session, TASKS):
            raise _difference("the number of tasks")

    def _compare_runs(self, session: Session) -> None:
        written = tables.records_in(session, RUNS)
        for page in self._pages(RUNS):
            for record in page:
                if next(written, None) != record:
                    raise _difference(f"a run of {record[0]!r}")
        if next(written, None) is not None:
            raise _difference("the number of runs")

    def _read_all(self, table: Table) -> Records:
        return [record for page in self._pages(table) for record in page]

    def _pages(self, table: Table) -> Iterator[Records]:
        for page in self._source.pages(table):
            yield page
            self._done += len(page)
            self._progress(min(self._done, self._total), self._total)

    def _require_no_nodes(self, target: Store) -> None:
        require_no_node(self._source.store, "source")
        require_no_node(target, "target")


def fill(target: Store, source: Source, size: int, progress: Progress) -> None:
    copy = Copy(source, size, progress)
    if isinstance(target, SqlStore):
        _open_if_empty(target)
        require_no_node(target, "target")
        target._write(lambda s: copy.into_tables(s, target), size=size + LONG_TRANSACTION)
    else:
        target.open()
        stats = target.count(target.now(), Lacking())
        _require_empty(target, any([*stats.tasks.values(), *stats.runs.values()]))
        copy.through_update(target)


def require_no_node(store: Store, role: str) -> None:
    now = store.now()
    if live := [each for each in store.members() if each.expires_at > now]:
        left = max(each.expires_at for each in live) - now
        raise StoreError(
            f"the {role} has a live node: {', '.join(sorted(each.name for each in live))}. Stop it "
            f"first. If it was killed, wait {left.total_seconds():.0f} s for its lease to end"
        )


def _open_if_empty(target: SqlStore) -> None:
    """Opening would upgrade a store of an older format, which is no way to refuse it."""
    occupied = False
    with contextlib.suppress(StoreError):  # there is no store yet, or `open` says what is wrong
        target._open_unchanged()
        occupied = target._read(_has_content)
    _require_empty(target, occupied)
    target.open()


def _has_content(session: Session) -> bool:
    names = (TASKS.name, RUNS.name, "actors_paused_groups")
    return any(session.fetch(f"SELECT 1 FROM {name} LIMIT 1") for name in names)


def _require_empty(target: Store, occupied: bool) -> None:
    if occupied:
        raise StoreError(f"the target must be empty, but {target!r} has tasks, runs or pauses")


def _difference(what: str) -> StoreError:
    return StoreError(
        f"nothing was copied, because the copy differed from the source in {what}. Either another "
        "program wrote to one of the stores meanwhile, and must be stopped, or that is damaged"
    )
