"""The history of runs."""

from datetime import timedelta

import attrs

from actors._model.enums import Outcome
from actors.stores._contract import (
    HistoryQuery,
    Store,
)
from actors.stores._suite.checks import expect, nonzero, opened, write
from actors.stores._suite.samples import NOW, a_row, a_run, at


class History:
    @opened
    def test_history_is_whole_and_in_the_order_of_writing(self, store: Store) -> None:
        texts = {"error": "é'\"\\u0000 %s ?", "traceback": "line\n" * 5000, "output": ""}
        runs = [a_run("b", 9), a_run("a", 1, **texts), a_run("c", 5), a_run("c", 5)]
        runs += [a_run("d", outcome=outcome) for outcome in Outcome]
        write(store, runs=runs[:3])
        write(store, runs=runs[3:])
        expect(list(store.history(HistoryQuery())), runs[::-1])

    @opened
    def test_history_filters_and_pages(self, store: Store) -> None:
        outcomes = [Outcome.SUCCEEDED, Outcome.FAILED, Outcome.LOST]
        runs = [a_run("ab"[n % 2], n, outcome=outcomes[n % 3]) for n in range(36)]
        write(store, a_row("a"), runs=runs)
        for query, expected in [
            (HistoryQuery(), runs),
            (HistoryQuery(task_id="a"), runs[::2]),
            (HistoryQuery(task_id="c"), []),
            (HistoryQuery(outcome=Outcome.FAILED), runs[1::3]),
            (HistoryQuery(since=at(29)), runs[29:]),
            (HistoryQuery(task_id="b", outcome=Outcome.FAILED, since=at(7)), runs[7::6]),
        ]:
            whole = store.history(query)
            expect((list(whole), whole.next), (expected[::-1], None))
            pages = [store.history(attrs.evolve(query, limit=6))]
            while (cursor := pages[-1].next) is not None and len(pages) < len(runs):
                pages.append(store.history(attrs.evolve(query, limit=6, before=int(cursor))))
            expect(pages, [whole[n : n + 6] for n in range(0, len(whole) or 1, 6)])

    @opened
    def test_a_cursor_is_not_moved_by_new_runs(self, store: Store) -> None:
        write(store, runs=[a_run("a", 1), a_run("a", 2)])
        cursor = int(store.history(HistoryQuery(limit=1)).next or "")
        write(store, runs=[a_run("a", 3)])
        expect(list(store.history(HistoryQuery(before=cursor))), [a_run("a", 1)])

    @opened
    def test_history_outlives_its_row(self, store: Store) -> None:
        write(store, a_row("a"), runs=[a_run("a")])
        write(store, deleted=["a"])
        expect(list(store.history(HistoryQuery(task_id="a"))), [a_run("a")])

    @opened
    def test_activity_counts_runs_by_step_and_outcome(self, store: Store) -> None:
        runs = [a_run("a", seconds) for seconds in (-1, 0, 59, 60, 180)]
        write(store, runs=[*runs, a_run("b", 1, outcome=Outcome.LOST)])
        good, lost = Outcome.SUCCEEDED, Outcome.LOST
        counts = store.activity(NOW, timedelta(minutes=1))
        expect(nonzero(counts), {(0, good): 2, (0, lost): 1, (1, good): 1, (3, good): 1})
