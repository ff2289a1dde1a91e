"""All that the SQL stores share. A database adds its connections, its schema and its locks."""

from abc import abstractmethod
from collections.abc import Callable, Collection, Mapping, Set
from datetime import datetime, timedelta
from typing import Any, ClassVar, TypeVar

from actors._codec.record import micros
from actors._model.enums import Outcome, Status
from actors._model.reports import Page, RunRecord, Stats
from actors._model.row import Row
from actors._model.transaction import Purpose, Selection
from actors.stores._contract import (
    DueQuery,
    Found,
    HistoryQuery,
    Lacking,
    Member,
    Pruned,
    Pull,
    Pulled,
    Store,
    TaskQuery,
    Wanted,
    Writes,
)
from actors.stores._sql import history, nodes, pruning, tasks
from actors.stores._sql.locking import LockedRows
from actors.stores._sql.migration import Schema
from actors.stores._sql.pulling import KnownLanes, Pulling
from actors.stores._sql.queries import Reading, list_groups, list_unfinished
from actors.stores._sql.session import Session, firsts

T = TypeVar("T")
Decide = Callable[[Found], Writes]

RESUME_STEP = 1000
"""Rows that one transaction of `resume_group` changes, so that it holds no lock for long."""


class SqlStore(Store):
    _built_in = True

    LOCK: ClassVar[str] = ""
    """Ends a query, to lock its rows."""
    BEFORE_PULL: ClassVar[str] = ""
    """Statements that a pull begins with."""
    PULLING: ClassVar[type[Pulling]]

    def __init__(self, name: str, schema: Schema) -> None:
        self._name = name
        self._schema = schema
        self._lanes = KnownLanes()

    def __repr__(self) -> str:
        return f"<{self._name}>"

    @abstractmethod
    def _read(self, work: Callable[[Session], T]) -> T: ...

    @abstractmethod
    def _write(self, work: Callable[[Session], T], *, size: int = 0) -> T:
        """Do the work in a transaction, and again if it conflicts. It has about `size` rows."""

    @abstractmethod
    def _announce(self, session: Session, news: Collection[str] | None) -> None:
        """Let other processes know that this transaction changes tasks; with `None`, any."""

    # Changing tasks

    def update(self, wanted: Wanted, decide: Decide) -> None:
        self._write(
            lambda session: self._update(session, wanted, decide, None), size=size_of(wanted, None)
        )

    def update_due(self, pull: Pull, wanted: Wanted, decide: Decide) -> Pulled:
        size = size_of(wanted, pull)
        return self._write(lambda session: self._update(session, wanted, decide, pull), size=size)

    def _update(
        self, session: Session, wanted: Wanted, decide: Decide, pull: Pull | None
    ) -> Pulled:
        paused = self._paused_groups(session, wanted, pull)
        lock = f"ORDER BY id {self.LOCK}" if wanted.wait else self.PULLING.SKIP_LOCKED
        skips = bool(lock) and not wanted.wait
        locked = LockedRows(
            session, paused, lock, skips=skips, before_counts=self._queue_for_counts
        )
        # Selections first and in order: they wait, and must hold nothing that others wait for.
        truncated = self._lock_selections(session, wanted, paused, locked)
        busy = locked.lock(wanted.ids)[1] if wanted.ids else frozenset()
        pulled, due = Pulled(), dict[str, Row]()
        if pull is not None:
            (pulling := self.PULLING(session, pull, paused, self._lanes)).run()
            pulled, due = pulling.pulled, pulling.rows
            locked.add([row for row in due.values() if row.id not in locked.rows])
        writes = decide(Found(locked.rows, paused, busy, due.keys(), truncated, more=locked))
        self._save(session, locked.settled, paused, writes)
        return pulled

    def _queue_for_counts(self, session: Session) -> None:
        """Wait a while for other nodes to be done with limits, rather than find their rows busy."""

    def _paused_groups(self, session: Session, wanted: Wanted, pull: Pull | None) -> frozenset[str]:
        first = self.BEFORE_PULL if pull else ""
        found = session.fetch(
            f"{first}SELECT name, format FROM actors_meta LEFT JOIN actors_paused_groups ON TRUE"
        )
        self._schema.check(found[0][1], self._name)  # a newer node may have upgraded it
        return firsts(found) - {None}

    def _lock_selections(
        self, session: Session, wanted: Wanted, paused: Set[str], locked: LockedRows
    ) -> set[Selection]:
        """Return those of which only a part has been locked."""
        truncated = set()
        for selection in wanted.selections:
            records = self._lock_selection(session, selection, paused)
            locked.add(tasks.load_rows(records, paused))
            if selection._purpose is Purpose.RESUME and len(records) >= RESUME_STEP:
                truncated.add(selection)
        return truncated

    def _lock_selection(
        self, session: Session, selection: Selection, paused: Set[str]
    ) -> list[Any]:
        def lock(condition: str, limit: int | None = None) -> list[Any]:
            query = session.query().also(condition).compare("app", "=", selection.app)
            if selection._purpose is Purpose.RESUME:  # the condition's own index is the one to use
                query.compare("task_group", "=", selection.group)
            else:
                tasks.in_group(query, selection.group)
            # Sorted after they are found, or the planner might walk all tasks in the order of ids.
            order = "" if limit else query.unindexed("id")
            return tasks.select(session, query, order, limit, self.LOCK)

        match selection._purpose:
            case Purpose.PAUSE:
                return []
            case Purpose.SUSPEND:
                return lock("available_at IS NOT NULL")
            case Purpose.RESUME:
                step, overdue = RESUME_STEP, micros(selection._resumed_at)
                passed = lock(f"advance_at < {overdue}", step) if selection.group in paused else []
                return passed + lock(tasks.SUSPENDED, step)
        return lock("TRUE")

    def _save(
        self, session: Session, settled: Mapping[str, object], paused: Set[str], writes: Writes
    ) -> None:
        tasks.save(session, writes.saved, settled, writes.paused_groups)
        if writes.runs or writes._dropped:
            history.record(session, [*writes.runs, *writes._dropped])
        if writes.deleted:
            pruning.delete_tasks(session, writes.deleted, self.PULLING.SKIP_LOCKED)
        for name in writes.paused_groups - paused:
            session.insert("actors_paused_groups", ["name"], [[name]])
        for name in paused - writes.paused_groups:
            query = session.query().compare("name", "=", name)
            session.execute(f"DELETE FROM actors_paused_groups {query.where}", query)
        if writes.paused_groups != paused:
            self._announce(session, None)
        elif writes.saved or writes.deleted:
            self._announce(session, writes.news)

    # Finding tasks

    def get(self, ids: Collection[str]) -> dict[str, Row]:
        return {row.id: row for row in self._read(lambda session: Reading(session).get(ids))}

    def find(self, query: TaskQuery) -> list[Row]:
        if query.status is Status.MISSING and query.lacking == Lacking():
            return []
        return self._read(lambda session: Reading(session).find(query))

    def due(self, query: DueQuery) -> list[Row]:
        return self._read(lambda session: Reading(session).due(query))

    def upcoming(self, after: datetime, lacking: Lacking, limit: int | None) -> list[Row]:
        return self._read(lambda session: Reading(session).upcoming(after, lacking, limit))

    def running(self) -> list[Row]:
        return self._read(lambda session: Reading(session).running())

    def paused_groups(self) -> Set[str]:
        return self._read(tasks.paused_groups)

    def count(self, now: datetime, lacking: Lacking) -> Stats:
        return self._read(
            lambda session: Stats(Reading(session).count(now, lacking), history.count(session))
        )

    def _list_unfinished(self, limit: int) -> list[tuple[str, str]]:
        return self._read(lambda session: list_unfinished(session, limit))

    def _entries(self, prefix: str, limit: int) -> list[Row]:
        return self._read(lambda session: Reading(session).entries(prefix, limit))

    def _groups(self, limit: int) -> Collection[str]:
        return self._read(lambda session: list_groups(session, limit))

    # History

    def history(self, query: HistoryQuery) -> Page[RunRecord]:
        return self._read(lambda session: history.page(session, query))

    def activity(self, since: datetime, step: timedelta) -> Mapping[tuple[int, Outcome], int]:
        return self._read(lambda session: history.activity(session, since, step))

    def prune(self, before: datetime) -> Pruned:
        cutoff, lock = micros(before), self.PULLING.SKIP_LOCKED
        # Mostly there is nothing to do, and finding that out needs no lock.
        if not self._read(lambda session: pruning.is_needed(session, cutoff)):
            return Pruned()
        return self._write(lambda session: pruning.take_step(session, cutoff, lock))

    # Nodes

    def check_in(self, member: Member) -> None:
        def work(session: Session) -> None:
            # A node that can no longer store its results must not keep its runs from the others.
            nodes.check_in(session, member, self._schema.stored_format(session, self._name))

        self._write(work)

    def check_out(self, identity: str) -> None:
        self._write(lambda session: nodes.check_out(session, identity))

    def members(self) -> list[Member]:
        return self._read(nodes.members)


def size_of(wanted: Wanted, pull: Pull | None) -> int:
    return len(wanted.ids) + 100_000 * len(wanted.selections) + (pull.limit if pull else 0)
