"""What pruning deletes, and what it leaves."""

from actors._model.enums import Outcome
from actors._model.row import Hold
from actors.stores._contract import (
    KEPT_RUNS,
    HistoryQuery,
    Lacking,
    Store,
)
from actors.stores._suite.checks import (
    contents,
    counts_of,
    expect,
    ids_of,
    opened,
    prune_all,
    write,
)
from actors.stores._suite.samples import NOW, a_row, a_run, at, finished_row


class Pruning:
    @opened
    def test_prune_deletes_the_rows_that_finished_earlier_and_may_go(self, store: Store) -> None:
        write(store, finished_row("old", -9), finished_row("revived", -9), runs=[a_run("old", -9)])
        staying = [
            finished_row("declared", -9, app="shop"),
            finished_row("from a class", -9, own_schedule=True),
            finished_row("recent", 0),
            a_row("revived", -9),
            a_row("paused", -9, holds={Hold.PAUSED}),
        ]
        write(store, *staying)
        expect(prune_all(store, NOW), ["old"])
        expect(contents(store), (ids_of(staying), [], set()))

    @opened
    def test_prune_leaves_each_row_its_latest_runs(self, store: Store) -> None:
        def attempts(task_id: str) -> list[int]:
            return [run.attempt for run in store.history(HistoryQuery(task_id=task_id))][::-1]

        runs = [a_run("busy", n, attempt=n) for n in range(30)]
        early = [a_run("rare", -9), a_run("gone", -9)]
        write(store, a_row("busy"), a_row("rare"), a_row("gone"))
        write(store, runs=[*early, *runs], deleted=["gone"])
        prune_all(store, at(5))
        expect(attempts("busy"), list(range(5, 30)))
        prune_all(store, at(99))
        expect(attempts("busy"), list(range(30 - KEPT_RUNS, 30)))
        write(store, runs=[a_run("busy", 100, attempt=30)])
        prune_all(store, at(101))
        expect(attempts("busy"), list(range(31 - KEPT_RUNS, 31)))
        expect((attempts("rare"), attempts("gone")), ([1], []))
        expect(counts_of(store, Lacking())[1], {Outcome.SUCCEEDED: KEPT_RUNS + 1})

    @opened
    def test_old_runs_go_once_their_row_has(self, store: Store) -> None:
        write(store, a_row("a"), runs=[a_run("a", -9)])
        prune_all(store, NOW)
        write(store, deleted=["a"])
        prune_all(store, NOW)
        expect(contents(store), ([], [], set()))

    @opened
    def test_prune_says_when_there_is_more(self, store: Store) -> None:
        ids = [f"{number:04}" for number in range(1200)]
        runs = [a_run(task_id, -1) for task_id in ids * 2]
        write(store, *(finished_row(task_id, -1) for task_id in ids), runs=runs)
        expect(prune_all(store, NOW), ids)
        expect(contents(store), ([], [], set()))
