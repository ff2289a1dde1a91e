"""The queries for rows."""

from actors._model.enums import Outcome, Status
from actors._model.row import Hold
from actors._values import EARLIEST, TICK
from actors.stores._contract import (
    DueQuery,
    Lacking,
    Store,
    TaskQuery,
)
from actors.stores._suite.checks import counts_of, expect, ids_of, opened, write
from actors.stores._suite.samples import (
    GONE,
    LACKING,
    NOW,
    a_row,
    a_run,
    at,
    finished_row,
    of_every_status,
    removed_row,
)


class Finding:
    @opened
    def test_find_pages_in_the_order_of_code_points(self, store: Store) -> None:
        ids = ["10", "9", "B", "_", "a", "a b", "a-", "ab", "é", "\uff5e", "😀"]
        write(store, *map(a_row, reversed(ids)), removed_row("Z"))
        expect([row.id for row in store.find(TaskQuery(now=NOW))], ids)
        for after, page in [(None, ids[:3]), ("B", ids[3:6]), ("b", ids[8:]), ("😀", [])]:
            expect([row.id for row in store.find(TaskQuery(now=NOW, after=after, limit=3))], page)

    @opened
    def test_find_searches_ids_and_import_names_for_plain_text(self, store: Store) -> None:
        ids = ["50%", "a_b", "axb", "Ärger", "wow!", "back\\slash"]
        write(store, *map(a_row, ids), a_row("z", code="billing:Invoice", group="g"))
        searches = {"%": "50%", "a_": "a_b", "är": "Ärger", "!": "wow!", "\\": ids[-1], "g:in": "z"}
        for text, match in searches.items():
            expect(ids_of(store.find(TaskQuery(now=NOW, search=text))), [match])
        expect(ids_of(store.find(TaskQuery(now=NOW, group="g"))), ["z"])
        expect(ids_of(store.find(TaskQuery(now=NOW, group="g", search="a_"))), [])

    @opened
    def test_find_can_leave_out_all_but_the_failing(self, store: Store) -> None:
        write(store, a_row("a"), a_row("b", failures=1), finished_row("c", failures=2))
        expect(ids_of(store.find(TaskQuery(now=NOW, failing=True, limit=2))), ["b", "c"])

    @opened
    def test_find_and_count_agree_with_each_rows_status(self, store: Store) -> None:
        rows = of_every_status()
        outcomes = [Outcome.FAILED, Outcome.LOST, Outcome.FAILED]
        write(store, *rows, runs=[a_run("a", outcome=outcome) for outcome in outcomes])
        for lacking in (Lacking(), LACKING):
            counts = {}
            for status in Status:
                ids = ids_of(
                    row
                    for row in rows
                    if not row.removed and row.status(NOW, missing=lacking.covers(row)) is status
                )
                query = TaskQuery(now=NOW, lacking=lacking, status=status)
                expect((status, ids_of(store.find(query))), (status, ids))
                if ids:
                    counts[status] = len(ids)
            expect(counts_of(store, lacking), (counts, {Outcome.FAILED: 2, Outcome.LOST: 1}))

    @opened
    def test_due_and_upcoming_share_out_the_unfinished_rows(self, store: Store) -> None:
        write(store, *(rows := of_every_status()))
        for lacking in (Lacking(), LACKING):
            live = [row for row in rows if row.finished_at is None and not lacking.covers(row)]
            for by in (EARLIEST, NOW - TICK, NOW, at(3600)):
                due = store.due(DueQuery(by=by, lacking=lacking))
                expect(ids_of(due), ids_of(row for row in live if row.available_at <= by))
                later = store.upcoming(by, lacking, None)
                expect(ids_of(later), ids_of(row for row in live if row.available_at > by))

    @opened
    def test_due_prefers_priority_then_time_then_order(self, store: Store) -> None:
        best = [
            a_row("e", -1, priority=2**31 - 1, order=5),
            a_row("d", -9, order=4),
            a_row("c", -5, order=2**62),
            a_row("b", -5, order=2**62 + 1),
            a_row("a", -99, priority=-1, order=1),
        ]
        unfit = [a_row("later", 1, priority=9), a_row("gone", -1, priority=9, code=GONE)]
        write(store, *reversed(best), *unfit)
        for limit in range(1, 7):
            query = DueQuery(by=NOW, lacking=LACKING, limit=limit)
            expect(ids_of(store.due(query)), ids_of(best[:limit]))

    @opened
    def test_due_filters_by_group_before_its_limit(self, store: Store) -> None:
        write(store, *(a_row(name, -1, group=name, priority=ord(name)) for name in "abc"))
        expect(ids_of(store.due(DueQuery(by=NOW, group="a", limit=1))), ["a"])
        expect(ids_of(store.due(DueQuery(by=NOW, except_groups=["c"], limit=1))), ["b"])
        expect(ids_of(store.due(DueQuery(by=NOW, except_groups=["b", "c"]))), ["a"])

    @opened
    def test_upcoming_prefers_the_soonest(self, store: Store) -> None:
        soonest = [a_row("c", 2), a_row("b", 3, priority=9), a_row("a", holds={Hold.PAUSED})]
        write(store, *reversed(soonest), a_row("gone", 1, code=GONE), a_row("due", 0))
        for limit in range(1, 5):
            expect(ids_of(store.upcoming(NOW, LACKING, limit)), ids_of(soonest[:limit]))

    @opened
    def test_running_has_every_row_with_a_lease(self, store: Store) -> None:
        write(store, *of_every_status())
        expect(ids_of(store.running()), ["removed", "running", "running, gone", "running, paused"])
