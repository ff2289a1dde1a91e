"""The order of the rows that limits hold back."""

import heapq
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

from actors._model.row import Row

Place = tuple[int, datetime, int, str]


class ParkedQuery(NamedTuple):
    limit: int
    version: int  # rises whenever a row joins the queue


FindParked = Callable[[Mapping[str, ParkedQuery]], Mapping[str, Sequence[str]]]
"""Gives the ids of the best rows in each queue."""


def place_of(row: Row) -> Place:
    """As among all due rows, the lowest goes first."""
    assert row.extras.parked is not None
    return -row.priority, row.extras.parked.since, row.order, row.id


def best_parked(rows: Iterable[Row], queues: Mapping[str, ParkedQuery]) -> dict[str, list[str]]:
    """For a store that has no index of them."""
    places: dict[str, list[Place]] = {queue: [] for queue in queues}
    for row in rows:
        if row.extras.parked is not None and row.extras.parked.queue in places:
            places[row.extras.parked.queue].append(place_of(row))
    return {
        queue: [place[3] for place in heapq.nsmallest(queues[queue].limit, found)]
        for queue, found in places.items()
    }
