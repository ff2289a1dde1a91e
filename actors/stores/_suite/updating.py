"""Changing rows, alone and at once."""

import copy
import functools
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from actors._model.row import Row
from actors._model.transaction import Selection
from actors.stores._contract import (
    DueQuery,
    Found,
    HistoryQuery,
    Lacking,
    Store,
    TaskQuery,
    Wanted,
    Writes,
)
from actors.stores._suite.checks import (
    contents,
    expect,
    expect_error,
    ids_of,
    opened,
    part,
    plain,
    read,
    write,
)
from actors.stores._suite.samples import (
    NOW,
    a_row,
    a_run,
    elaborate_row,
    finished_row,
    of_every_status,
)


class Updating:
    def twin(self, store: Store) -> Store:
        """Another object on the same data, not yet open, as a second process would have.

        Override it if several processes can share the store.
        """
        return store

    @opened
    def test_rows_come_back_as_they_were_saved(self, store: Store) -> None:
        rows = of_every_status()
        rows += [a_row(name) for name in ("A", "a", " a'\"%?\\ ", "é😀", "1", "01", "x" * 200)]
        rows.append(elaborate_row("elaborate"))
        write(store, *rows)
        found = store.get([*(row.id for row in rows), "absent"])
        expect(plain(found.values()), plain(rows))
        expect(list(found), [row.id for row in found.values()])

    @opened
    def test_saving_replaces_any_part_of_a_row(self, store: Store) -> None:
        row, other = a_row("a"), elaborate_row("a")
        write(store, row, a_row("bystander"))
        for name in Row.__struct_fields__:

            def change(found: Found, name: str = name) -> Writes:
                edited = copy.copy(found.rows["a"])
                for each in (name, "last_outcome") if name == "last_run" else (name,):
                    setattr(edited, each, getattr(other, each))
                return Writes([edited], (), (), found.paused_groups)

            store.update(Wanted(["a"]), change)
            expect((name, part(store.get(["a"])["a"], name)), (name, part(other, name)))
        expect(plain(store.get(["a", "bystander"]).values()), plain([other, a_row("bystander")]))

    @opened
    def test_queries_follow_a_row_that_changes(self, store: Store) -> None:
        write(store, a_row("a", 5), a_row("b", -1))
        write(store, a_row("a", -1, priority=1, group="g", app="shop", code="other:work"))
        expect(ids_of(store.due(DueQuery(by=NOW, limit=1))), ["a"])
        expect(ids_of(store.upcoming(NOW, Lacking(), None)), [])
        expect(ids_of(store.find(TaskQuery(now=NOW, group="g", search="other"))), ["a"])
        expect("a" in read(store, Wanted((), [Selection(app="shop")])).rows, True)

    @opened
    def test_update_hands_over_the_wanted_rows(self, store: Store) -> None:
        rows = [
            a_row("a"),
            a_row("b", group="g"),
            a_row("c", app="shop"),
            finished_row("d", group="g"),
        ]
        write(store, *rows, paused={"h"})
        for wait in (True, False):
            selections = [Selection(group="g"), Selection(app="shop")]
            found = read(store, Wanted(["a", "absent"], selections, wait))
            expect(plain(found.rows.values()), plain(rows))
            expect((set(found.paused_groups), set(found.busy)), ({"h"}, set()))

    @opened
    def test_one_update_saves_deletes_records_and_pauses(self, store: Store) -> None:
        write(store, a_row("a"), a_row("b"), paused={"g", "h"})
        write(store, a_row("c"), deleted=["a", "absent"], runs=[a_run("b")], paused={"h", "i"})
        expect(contents(store), (["b", "c"], [a_run("b")], {"h", "i"}))

    @opened
    def test_an_error_in_decide_comes_out_and_changes_nothing(self, store: Store) -> None:
        def decide(found: Found) -> Writes:
            raise ZeroDivisionError

        write(store, a_row("a"))
        expect_error(ZeroDivisionError, lambda: store.update(Wanted(["a"]), decide))
        write(store, a_row("b"))
        expect(contents(store), (["a", "b"], [], set()))

    @opened
    def test_a_durable_update_that_fails_halfway_writes_nothing(self, store: Store) -> None:
        if not store.durable:
            return
        write(store, a_row("a"))
        # No store can write these, so one of the two updates fails after writing something.
        nothing: Any = None
        for rows, runs in [([], [nothing]), ([a_row("c", schedule=object())], [])]:
            failing = functools.partial(
                write, deleted=["a"], runs=[a_run("a"), *runs], paused={"g"}
            )
            expect_error(Exception, functools.partial(failing, store, a_row("b"), *rows))
            expect(contents(store), (["a"], [], set()))

    @opened
    def test_one_update_takes_thousands_of_rows(self, store: Store) -> None:
        ids = [f"{number:04}" for number in range(2500)]
        write(store, *map(a_row, ids))
        expect(sorted(store.get(ids)), ids)
        write(store, deleted=ids[1:])
        expect(contents(store)[0], ids[:1])

    @opened
    def test_durable_updates_at_once_lose_nothing(self, store: Store) -> None:
        def count(found: Found) -> Writes:
            row = copy.copy(found.rows["a"]) if "a" in found.rows else a_row("a")
            row.numbered += 1
            return Writes([row], (), [a_run("a", attempt=row.numbered)], found.paused_groups)

        def work(through: Store) -> None:
            for _ in range(10):
                through.update(Wanted(["a"]), count)
                through.get(["a"])

        if not store.durable:
            return
        (twin := self.twin(store)).open()
        try:
            with ThreadPoolExecutor(4) as threads:
                list(threads.map(work, [store, twin] * 2))
        finally:
            twin.close()
        expect([run.attempt for run in store.history(HistoryQuery())], list(range(40, 0, -1)))

    @opened
    def test_changes_tells_of_what_others_have_written(self, store: Store) -> None:
        store.changes(0.001)
        if (twin := self.twin(store)) is store:
            return
        twin.open()
        try:
            for saved, deleted in [([a_row("a")], []), ([a_row("a", 9)], []), ([], ["a"])]:
                store.changes(0.001)
                write(twin, *saved, deleted=deleted)
                write(store, a_row("own"))  # which must not hide the other's
                answers = (store.changes(0.01) for _ in range(1000))
                expect(any(ids is None or "a" in ids for ids in answers), True)
                expect(plain(store.get(["a"]).values()), plain(saved))
        finally:
            twin.close()
