"""`update_due`: which rows a pull finds, and what it says of the rest."""

from collections.abc import Collection
from typing import Any

from actors._model.row import Hold, Occurrence, Row
from actors._schedules import Once
from actors._values import EARLIEST, FOREVER
from actors.stores._contract import Found, Pull, Pulled, Store, Wanted, Writes
from actors.stores._suite.checks import contents, expect, expect_error, opened, write
from actors.stores._suite.samples import (
    GONE,
    LACKING,
    NOW,
    a_row,
    a_run,
    at,
    finished_row,
    leased,
)


class Pulling:
    @opened
    def test_a_pull_prefers_priority_then_time_then_order(self, store: Store) -> None:
        best = [
            _one_shot("f", -1, priority=2**31 - 1, order=5),
            _one_shot("e", -9, order=4, group="g"),
            _one_shot("d", -5, order=2**62),
            _one_shot("c", -5, order=2**62 + 1, code="other:work"),
            _one_shot("b", 0, order=2),
            _one_shot("a", -99, priority=-1, order=1),
        ]
        unfit = [
            _one_shot("later", 1, priority=9),
            _one_shot("paused", -1, priority=9, holds={Hold.PAUSED}),
            finished_row("done", priority=9),
        ]
        write(store, *reversed(best), *unfit)
        for limit in range(1, len(best)):
            due, pulled = _pull(store, limit=limit)
            expect((due, pulled.more), ({row.id for row in best[:limit]}, True))
        due, pulled = _pull(store, limit=99)
        expect((due, pulled.more), ({row.id for row in best}, False))

    @opened
    def test_a_group_at_its_limit_leaves_room_for_the_others(self, store: Store) -> None:
        write(store, *(_one_shot(f"g{n}", n - 9, group="g", priority=1) for n in range(5)))
        write(store, _one_shot("h", -1, group="h"), _one_shot("plain", -2))
        expect(_pull(store, limit=4, group_limits={"g": 2})[0], {"g0", "g1", "h", "plain"})
        expect(_pull(store, limit=2, group_limits={"g": 0, "h": 1})[0], {"h", "plain"})
        expect(_pull(store, limit=9, group_limits={"g": 0, "h": 0})[0], {"plain"})

    @opened
    def test_a_durable_pull_leaves_out_what_the_node_lacks(self, store: Store) -> None:
        if not store.durable:  # its rows come with their code
            return
        unfit = [_one_shot("gone", -9, code=GONE), _one_shot("damaged", -9), a_row("x", code=GONE)]
        write(store, *unfit, a_row("gone too", -9, code=GONE), _one_shot("fit", -1))
        for since in (None, EARLIEST):
            expect(_pull(store, limit=1, lacking=LACKING, advance_since=since)[0], {"fit"})

    @opened
    def test_a_pull_without_tokens_finds_the_rows_to_advance(self, store: Store) -> None:
        rows = [
            a_row("repeats", -1),
            a_row("in a full group", -1, group="g"),
            a_row("running", 0, occurrences=leased()),
        ]
        write(store, *rows, a_row("later", 1), _one_shot("needs a token", -1))
        due, _ = _pull(store, limit=0, group_limits={"g": 0}, advance_since=at(-1))
        expect(due, {row.id for row in rows})

    @opened
    def test_a_pull_says_when_to_look_again(self, store: Store) -> None:
        def next_at(limit: int) -> object:
            return _pull(store, limit=limit, advance_since=EARLIEST)[1].next_at

        write(store, finished_row("done"), a_row("paused", 1, holds={Hold.PAUSED}))
        expect(next_at(1), FOREVER)
        write(store, _one_shot("due", -1), _one_shot("soon", 7), _one_shot("late", 9, priority=1))
        expect([next_at(0), next_at(1), next_at(9)], [at(7)] * 3)
        # It wants a token already, and its schedule's next time comes meanwhile.
        write(store, a_row("queued", 3, occurrences=(Occurrence(at(-5), 1, at(-5)),)))
        expect([next_at(0), next_at(1), next_at(9)], [at(3)] * 3)

    @opened
    def test_a_pull_is_also_an_update(self, store: Store) -> None:
        def decide(found: Found) -> Writes:
            expect(("wanted" in found.rows, set(found.paused_groups)), (True, {"g"}))
            return Writes([a_row("new")], ["wanted"], [a_run("new")], {"h"})

        def fail(found: Found) -> Writes:
            raise ZeroDivisionError

        pull = Pull(by=NOW, limit=1)
        write(store, a_row("wanted"), paused={"g"})
        store.update_due(pull, Wanted(["wanted", "new"]), decide)  # with nothing due
        expect(contents(store), (["new"], [a_run("new")], {"h"}))
        write(store, _one_shot("due", -1))
        expect_error(ZeroDivisionError, lambda: store.update_due(pull, Wanted(()), fail))
        expect(_pull(store, limit=1)[0], {"due"})


def _one_shot(task_id: str, due: float, **fields: Any) -> Row:
    """It needs nothing but a token, so only a pull's limits decide whether it is found."""
    return a_row(task_id, due, schedule=Once(at(due)), **fields)


def _pull(store: Store, **fields: Any) -> tuple[Collection[str], Pulled]:
    due: set[str] = set()

    def decide(found: Found) -> Writes:
        due.clear()
        due.update(found.due)
        expect(due - found.rows.keys(), set())
        return Writes((), (), (), found.paused_groups)

    return due, store.update_due(Pull(by=NOW, **fields), Wanted(()), decide)
