"""The tasks that `After` connects, and how each has fared."""

import graphlib
from datetime import datetime

import attrs

from actors._gateway.gateway import StoreGateway
from actors._model.entries import content
from actors._model.enums import Dropped, Status
from actors._model.join import Join, join_entry
from actors._model.row import Row
from actors._model.rules.firing import followed_ids
from actors._values import EARLIEST, FOREVER
from actors.stores._contract import HistoryQuery

MAX_STEPS = 100


@attrs.frozen
class Step:
    id: str
    after: list[str]
    status: Status
    state: str | None = None  # the outcome or the status of its occurrence, if it has one
    scheduled_for: datetime | None = None
    error: str | None = None


@attrs.frozen
class Pipeline:
    steps: list[Step]  # each behind those that it comes after
    more: bool


def pipeline_of(
    gateway: StoreGateway, row: Row, since: datetime | None, until: datetime | None
) -> Pipeline:
    """Each step is shown with its latest occurrence that was due in that span."""
    rows, more = _connected(gateway, row)
    graph = {id: [up for up in followed_ids(each) if up in rows] for id, each in rows.items()}
    order = graphlib.TopologicalSorter(graph).static_order()
    due = (since or EARLIEST, until or FOREVER)
    return Pipeline([_step(gateway, rows[id], graph[id], due) for id in order], more)


def _connected(gateway: StoreGateway, first: Row) -> tuple[dict[str, Row], bool]:
    rows, asked, edge, more = {first.id: first}, {first.id}, [first], False
    while edge:
        near = {id for row in edge for id in _neighbours(gateway, row)} - asked
        ids = sorted(near)[: MAX_STEPS - len(asked)]
        more |= len(ids) < len(near)
        asked.update(ids)
        edge = [row for row in gateway.get(ids).values() if not row.removed]
        rows |= {row.id: row for row in edge}
    return rows, more


def _neighbours(gateway: StoreGateway, row: Row) -> list[str]:
    joins = gateway.get([join_entry(link.join) for link in row.extras.links[:MAX_STEPS]])
    followers = (content(each, Join).follower for each in joins.values())
    return [*followed_ids(row)[:MAX_STEPS], *followers]


def _step(
    gateway: StoreGateway, row: Row, after: list[str], due: tuple[datetime, datetime]
) -> Step:
    step = Step(row.id, after, row.status(gateway.now()))
    for each in row.own_occurrences:
        if due[0] <= each.scheduled_for < due[1]:
            waiting = Status.RETRYING if each.attempt else Status.QUEUED
            state = Status.RUNNING if each.lease else waiting
            return attrs.evolve(step, state=state, scheduled_for=each.scheduled_for)
    limit = 1 if gateway.store._built_in else None  # a user's own store lacks the filter by `due`
    query = HistoryQuery(task_id=row.id, limit=limit, dropped=frozenset(Dropped), due=due)
    if run := next(filter(query._is_in_span, gateway.store.history(query)), None):
        error = run.error
        return attrs.evolve(step, state=run.outcome, scheduled_for=run.scheduled_for, error=error)
    return step
