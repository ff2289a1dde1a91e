"""Writing to a store, and comparing what comes back."""

import functools
from collections.abc import Callable, Collection, Iterable, Sequence
from datetime import datetime
from typing import Any

from actors._codec.record import to_record
from actors._model.reports import RunRecord
from actors._model.row import Row
from actors.stores._contract import (
    Found,
    HistoryQuery,
    Lacking,
    Store,
    TaskQuery,
    Wanted,
    Writes,
)
from actors.stores._suite.samples import NOW


def opened(test: Callable[[Any, Store], None]) -> Callable[[Any, Store], None]:
    @functools.wraps(test)
    def run(self: object, store: Store) -> None:
        store.open()
        try:
            test(self, store)
        finally:
            store.close()

    return run


def expect(found: object, expected: object) -> None:
    # Not `assert`: pytest explains those only in test files.
    if found != expected:
        raise AssertionError(f"expected {expected!r}\n but got {found!r}")


def expect_error(kind: type[Exception], call: Callable[[], object]) -> None:
    try:
        call()
    except kind:
        return
    raise AssertionError(f"expected {kind.__name__}, but nothing was raised")


def write(
    store: Store,
    *saved: Row,
    deleted: Collection[str] = (),
    runs: Sequence[RunRecord] = (),
    paused: set[str] | None = None,
) -> None:
    ids = [*(row.id for row in saved), *deleted]

    def decide(found: Found) -> Writes:
        return Writes(saved, deleted, runs, found.paused_groups if paused is None else paused, ids)

    store.update(Wanted(ids), decide)


def read(store: Store, wanted: Wanted) -> Found:
    calls = []

    def decide(found: Found) -> Writes:
        calls.append(found)
        return Writes((), (), (), found.paused_groups)

    store.update(wanted, decide)
    return calls[-1]


def prune_all(store: Store, before: datetime) -> list[str]:
    ids: list[str] = []
    for _ in range(10_000):
        pruned = store.prune(before)
        ids += pruned.task_ids
        if not pruned.more:
            return sorted(ids)
    raise AssertionError("prune says for ever that there is more")


def ids_of(rows: Iterable[Row]) -> list[str]:
    return sorted(row.id for row in rows)


def plain(rows: Iterable[Row]) -> list[object]:
    """Rows in a form that can be compared, which their definitions cannot."""
    return [to_record(row) for row in sorted(rows, key=lambda row: row.id)]


def part(row: Row, name: str) -> object:
    return to_record(row).definition if name == "definition" else getattr(row, name)


def contents(store: Store) -> tuple[list[str], list[RunRecord], set[str]]:
    rows, runs = store.find(TaskQuery(now=NOW)), store.history(HistoryQuery())
    return ids_of(rows), list(runs), set(store.paused_groups())


def counts_of(store: Store, lacking: Lacking) -> tuple[dict[Any, int], dict[Any, int]]:
    stats = store.count(NOW, lacking)
    return nonzero(stats.tasks), nonzero(stats.runs)


def nonzero(counts: Any) -> dict[Any, int]:
    return {key: count for key, count in counts.items() if count}
