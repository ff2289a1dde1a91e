"""Transactions that want the same rows at the same time."""

import contextlib
import copy
import functools
import random
import threading
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor

from actors._model.row import Row
from actors._model.transaction import Selection
from actors.stores._contract import Found, HistoryQuery, Pull, Store, Wanted, Writes
from actors.stores._suite.checks import expect, opened, write
from actors.stores._suite.samples import NOW, a_row, a_run, leased
from actors.stores._suite.updating import Updating

HOLD = 0.2
"""Seconds for which a transaction keeps its locks from another that may be waiting for them."""


class Sharing(Updating):
    @opened
    def test_durable_updates_of_overlapping_rows_lose_nothing(self, store: Store) -> None:
        def work(through: Store, plan: list[list[str]]) -> None:
            for ids in plan:
                through.update(Wanted(ids), functools.partial(_count, ids))

        if not store.durable:
            return
        write(store, *map(a_row, "abcd"))  # "e" is still to be added
        sample = random.Random(0).sample
        plans = [[sample("abcde", 3) for _ in range(8)] for _ in range(4)]
        with self._opened_twin(store) as twin, ThreadPoolExecutor(4) as threads:
            list(threads.map(work, [store, twin] * 2, plans))
        expected = Counter(each for plan in plans for ids in plan for each in ids)
        expect(_counts(store, "abcde"), expected)

    @opened
    def test_a_row_that_another_update_has_is_busy_or_waited_for(self, store: Store) -> None:
        if store.durable:
            write(store, a_row("held"), a_row("free"))
            self._check_contention(store, Wanted(["held", "free"], wait=False))

    @opened
    def test_a_selection_that_another_update_has_is_busy_or_waited_for(self, store: Store) -> None:
        if store.durable:
            write(store, a_row("held", group="g"), a_row("free"))
            self._check_contention(store, Wanted(["free"], [Selection(group="g")], wait=False))

    @opened
    def test_an_update_that_is_to_wait_finds_nothing_busy(self, store: Store) -> None:
        if store.durable:
            write(store, a_row("held"), a_row("free"))
            self._check_contention(store, Wanted(["held", "free"], wait=True))

    @opened
    def test_durable_pulls_at_once_claim_each_row_once(self, store: Store) -> None:
        def claim(found: Found) -> Writes:
            rows = [copy.copy(found.rows[each]) for each in found.due if each in found.rows]
            rows = [row for row in rows if row.available_at <= NOW]
            for row in rows:
                row.next_at, row.occurrences = None, leased()
            return Writes(rows, (), [a_run(row.id) for row in rows], found.paused_groups)

        def work(through: Store) -> None:
            for _ in ids:
                through.update_due(Pull(by=NOW, limit=3), Wanted((), wait=False), claim)
                if len(through.running()) == len(ids):
                    return

        if not store.durable:
            return
        ids = [f"{number:02}" for number in range(40)]
        write(store, *(a_row(each, -1, priority=int(each) % 3, order=int(each)) for each in ids))
        with self._opened_twin(store) as twin, ThreadPoolExecutor(4) as threads:
            list(threads.map(work, [store, twin] * 2))
        work(store)  # for rows that were locked whenever a thread looked
        expect(sorted(run.task_id for run in store.history(HistoryQuery())), ids)

    def _check_contention(self, store: Store, wanted: Wanted) -> None:
        """Ask for "held" and "free", while another update has "held". Both count what they get."""
        busy: set[str | Selection] = set()

        def count(found: Found) -> Writes:
            busy.clear()
            busy.update(found.busy)
            return _count({"free"} if busy else {"free", "held"}, found)

        with self._opened_twin(store) as twin:
            _while_held(twin, lambda: store.update(wanted, count))
        # A store that locks more than single rows may find "free" busy too.
        allowed = set() if wanted.wait else {*wanted.ids, *wanted.selections, "held"}
        expect(busy - allowed, set())
        held = 1 if busy & {"held", *wanted.selections} or "free" in busy else 2
        expect(_counts(store, ["held", "free"]), {"held": held, "free": int("free" not in busy)})

    @contextlib.contextmanager
    def _opened_twin(self, store: Store) -> Iterator[Store]:
        if (twin := self.twin(store)) is store:
            yield store
            return
        twin.open()
        try:
            yield twin
        finally:
            twin.close()


def _while_held(store: Store, call: Callable[[], object]) -> None:
    inside, done = threading.Event(), threading.Event()

    def hold(found: Found) -> Writes:
        inside.set()
        done.wait(HOLD)
        return _count(["held"], found)

    with ThreadPoolExecutor(1) as thread:
        holding = thread.submit(store.update, Wanted(["held"]), hold)
        holding.add_done_callback(lambda _: inside.set())  # it may have failed
        inside.wait()
        try:
            call()
        finally:
            done.set()
        holding.result()


def _count(ids: Collection[str], found: Found) -> Writes:
    rows: list[Row] = []
    for task_id in ids:
        if task_id not in found.busy:
            rows.append(copy.copy(found.rows.get(task_id) or a_row(task_id)))
            rows[-1].numbered += 1
    return Writes(rows, (), (), found.paused_groups)


def _counts(store: Store, ids: Collection[str]) -> dict[str, int]:
    return {row.id: row.numbered for row in store.get(list(ids)).values()}
