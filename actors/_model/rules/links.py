"""The rules for linking a task that has `After` to the tasks that it names, and unlinking it."""

import graphlib
from collections.abc import Mapping, Sequence

from actors._errors import UnknownTask
from actors._model import entries
from actors._model.enums import Outcome
from actors._model.join import Absence, Join, join_entry, read_join
from actors._model.row import Link, Row
from actors._model.rules import rounds
from actors._model.rules.endings import REPLACED, end_own_time, reserve
from actors._model.rules.firing import followed_ids, release_all_inputs
from actors._model.rules.joins import SUCCEEDED, absence_of, after_one_shots, is_to_come
from actors._model.transaction import Transaction
from actors._schedules import After
from actors._tasks.keys import OccurrenceId
from actors._tasks.spec import random_suffix
from actors._values import EARLIEST, FOREVER

MAX_FOLLOWERS = 10_000


def link(tx: Transaction, followers: Sequence[Row]) -> None:
    """Call it once all the tasks of a call are there. It leaves links that still fit alone."""
    by_id = {row.id: row for row in followers}
    tx.prefetch(task_id for row in followers for task_id in followed_ids(row))
    for task_id in _upstream_first(tx, by_id):
        row = by_id[task_id]
        if row.extras.join is not None and _has_changed_kind(tx, row):
            end_own_time(tx, row, REPLACED)
            row._set(own=0)
            unlink(tx, row)
        if row.extras.join is None:
            _link(tx, row)


def unlink(tx: Transaction, row: Row) -> None:
    """Call it while the row still has its `After` and its occurrences."""
    if (join_id := row.extras.join) is None:
        return
    join, ids = read_join(tx, join_id), followed_ids(row)
    if join is not None:
        rounds.close_until(tx, join, ids, FOREVER)
        release_all_inputs(tx, join, row)
        entries.delete(tx, join_entry(join_id))
    if not row.one_shot:  # a one-shot's links are dropped when they are next used
        tx.prefetch(ids)
        for upstream in filter(None, map(tx.get, ids)):
            links = tuple(each for each in upstream.extras.links if each.join != join_id)
            _set_links(tx, upstream, links)
    row._set(join=None, once=False, waits=False)


def _link(tx: Transaction, row: Row) -> None:
    assert isinstance(row.schedule, After)
    upstreams = [_named(tx, row, task_id) for task_id in row.schedule.ids]
    join = Join(tx.draw(random_suffix), row.id, row.schedule.within, row.schedule.always)
    join.one_shots = sum(each.one_shot for each in upstreams)
    join.repeating = len(upstreams) - join.one_shots
    tx.prefetch(_own_result(each) for each in upstreams if each.finished_at and each.extras.own)
    for upstream in upstreams:
        if len(links := upstream.extras.links) >= MAX_FOLLOWERS:
            links = _live_links(tx, upstream)
        _set_links(tx, upstream, (*links, _new_link(tx, join, upstream)))
    row._set(join=join.id, once=not join.repeating, waits=not join.repeating)
    if row.definition.options.keep_result:
        reserve(row)
    after_one_shots(tx, join, join.cause)
    join.save(tx)


def _new_link(tx: Transaction, join: Join, upstream: Row) -> Link:
    state, lasting = absence_of(upstream), join.repeating > 0
    if not upstream.one_shot:
        if state is not None:
            join.absent[upstream.id] = Absence(EARLIEST, FOREVER, state)
        return Link(join.id, False, lasting, state)
    result = None
    if not is_to_come(upstream):
        if upstream.last_outcome is Outcome.SUCCEEDED and not upstream.gave_up:
            state = SUCCEEDED
            result = entries.text_of(tx, _own_result(upstream)) if upstream.extras.own else None
        else:
            state = f"{upstream.id!r} {'was given up' if upstream.gave_up else 'never succeeded'}"
    if result is not None:
        join.has_inputs = True
        entries.put(tx, join.input_entry(upstream.id, None), result, lasting=True)
    join.pending += state is None
    join.failed += bool(state)
    join.cause = state or join.cause
    return Link(join.id, True, lasting, state, result is not None)


def _own_result(one_shot: Row) -> str:
    return entries.result_id(OccurrenceId(one_shot.id, one_shot.order, one_shot.extras.own))


def _named(tx: Transaction, follower: Row, task_id: str) -> Row:
    try:
        return tx.require(task_id)
    except UnknownTask:
        raise ValueError(
            f"{follower.id!r} comes after {task_id!r}, but there is no task with that id: "
            "add it first, or in the same call"
        ) from None


def _live_links(tx: Transaction, upstream: Row) -> tuple[Link, ...]:
    tx.prefetch(join_entry(each.join) for each in upstream.extras.links)
    links = tuple(each for each in upstream.extras.links if read_join(tx, each.join))
    if len(links) >= MAX_FOLLOWERS:
        raise ValueError(f"at most {MAX_FOLLOWERS} tasks can come after {upstream.id!r}")
    return links


def _set_links(tx: Transaction, upstream: Row, links: tuple[Link, ...]) -> None:
    upstream = tx.edit(upstream)
    upstream._set(links=links)
    tx.followed[upstream.id] = None


def _has_changed_kind(tx: Transaction, row: Row) -> bool:
    """Whether a task that it names has been a one-shot and now repeats, or the reverse."""
    for upstream in filter(None, map(tx.get, followed_ids(row))):
        own = (each for each in upstream.extras.links if each.join == row.extras.join)
        if not upstream.removed and any(each.once != upstream.one_shot for each in own):
            return True
    return False


def _upstream_first(tx: Transaction, followers: Mapping[str, Row]) -> list[str]:
    graph = {task_id: followed_ids(row) for task_id, row in followers.items()}
    # A cycle through stored tasks needs one of them to come after one of these.
    level = list(graph) if any(row.extras.links for row in followers.values()) else []
    while level := list({each for task_id in level for each in graph[task_id]} - graph.keys()):
        tx.prefetch(level)
        graph |= {each: followed_ids(_unless_removed(tx.get(each))) for each in level}
    within = {task_id: [each for each in ids if each in graph] for task_id, ids in graph.items()}
    try:
        order = graphlib.TopologicalSorter(within).static_order()
        return [task_id for task_id in order if task_id in followers]
    except graphlib.CycleError as error:
        cycle = " after ".join(map(repr, reversed(error.args[1][-20:])))
        raise ValueError(f"these tasks would wait for each other in a cycle: {cycle}") from None


def _unless_removed(row: Row | None) -> Row | None:
    return None if row is None or row.removed else row
