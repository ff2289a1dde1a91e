"""Opening and closing a store, and the nodes on it."""

from datetime import timedelta

import attrs

from actors._values import EARLIEST
from actors.stores._contract import (
    DueQuery,
    HistoryQuery,
    Lacking,
    Member,
    Store,
    TaskQuery,
)
from actors.stores._suite.checks import contents, counts_of, expect, opened, write
from actors.stores._suite.samples import GONE, NOW, a_row, a_run, at


class Opening:
    @opened
    def test_a_new_store_is_empty(self, store: Store) -> None:
        found = [
            store.get(["a"]),
            store.get([]),
            store.find(TaskQuery(now=NOW)),
            store.due(DueQuery(by=NOW, limit=1)),
            store.upcoming(NOW, Lacking(), 1),
            store.running(),
            store.paused_groups(),
            store.history(HistoryQuery()),
            store.activity(NOW, timedelta(hours=1)),
            store.members(),
            store.prune(NOW).task_ids,
        ]
        expect([each for each in found if each], [])
        expect(counts_of(store, Lacking()), ({}, {}))

    @opened
    def test_it_is_readable_after_closing_and_whole_after_opening_again(self, store: Store) -> None:
        write(store, a_row("a"), runs=[a_run("a")], paused={"g"})
        store.close()
        expect(contents(store), (["a"], [a_run("a")], {"g"}))
        store.open()
        write(store, a_row("b"))
        expect(contents(store), (["a", "b"], [a_run("a")], {"g"}))

    @opened
    def test_now_is_aware(self, store: Store) -> None:
        expect(store.now().utcoffset() is not None, True)

    @opened
    def test_nodes_are_listed_from_check_in_to_check_out(self, store: Store) -> None:
        def members() -> list[Member]:
            listed = sorted(store.members(), key=lambda member: member.identity)
            return [
                attrs.evolve(each, lacks=list(each.lacks), except_groups=tuple(each.except_groups))
                for each in listed
            ]

        one = Member("1", "web", EARLIEST, NOW, at(30), [])
        namesake = Member("2", "web", at(-99), at(-99), at(-69), [])  # long expired
        later = attrs.evolve(one, last_seen=at(10), expires_at=at(40), lacks=[GONE])
        for member in (one, namesake, later):
            store.check_in(member)
        expect(members(), [later, namesake])
        store.check_out("1")
        store.check_out("absent")
        expect(members(), [namesake])
