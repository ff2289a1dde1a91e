"""Lists of tasks that take more than one query of the store."""

import functools
import heapq
import itertools
import operator
from collections.abc import Iterable, Iterator

import attrs

from actors._console.details import is_paused
from actors._gateway.gateway import StoreGateway
from actors._model.entries import content, entry_id
from actors._model.enums import Status
from actors._model.row import Hold, Row
from actors._model.rules.overdue import DEADLINE, is_overdue
from actors.stores._contract import TaskQuery

MAX_WATCHED = 2000
"""Tasks with `overdue_after` that are looked at."""


def matching(gateway: StoreGateway, query: TaskQuery) -> Iterator[Row]:
    """A task that is paused while it runs counts as both."""
    if query.status is not Status.PAUSED:
        return _all(gateway, query)
    running = _all(gateway, attrs.evolve(query, status=Status.RUNNING))
    return _merged(_all(gateway, query), filter(is_paused, running))


def overdue(gateway: StoreGateway, query: TaskQuery) -> Iterator[Row]:
    deadlines = gateway.store._entries(entry_id(DEADLINE), MAX_WATCHED)
    rows = gateway.get([content(entry, str) for entry in deadlines])
    in_order = (rows[task_id] for task_id in sorted(rows))
    return (row for row in in_order if is_overdue(row, query.now) and query._admits(row))


def needing_attention(gateway: StoreGateway, query: TaskQuery) -> Iterator[Row]:
    stuck = [each for each in (Status.SUSPENDED, Status.MISSING) if query.status in (None, each)]
    rows = _merged(
        matching(gateway, attrs.evolve(query, failing=True)),
        *(_all(gateway, attrs.evolve(query, status=status)) for status in stuck),
        overdue(gateway, query),
    )
    return (row for row in rows if Hold.RETIRED not in row.holds)


def _all(gateway: StoreGateway, query: TaskQuery) -> Iterator[Row]:
    """Reads `limit` rows at a time, for as long as more are asked for."""
    while True:
        rows = gateway.read(functools.partial(gateway.store.find, query))
        yield from rows
        if query.limit is None or len(rows) < query.limit:
            return
        query = attrs.evolve(query, after=rows[-1].id)


def _merged(*lists: Iterable[Row]) -> Iterator[Row]:
    by_id = operator.attrgetter("id")
    return (next(same) for _, same in itertools.groupby(heapq.merge(*lists, key=by_id), by_id))
