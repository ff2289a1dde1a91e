"""Rows to apply the rules to, with no store and no loop. Times are seconds from now."""

from msgspec.structs import replace

from actors import Every
from actors._codec.packing import MemoryPacking
from actors._model.row import Lease, Occurrence, Row
from actors._model.transaction import NodeView, Transaction
from actors._tasks.spec import prepare
from tests.scheduler.helpers import at, offset

PACKING = MemoryPacking()
LEASE = Lease("this node", 1, "web")
MINUTELY = Every(60)


async def job(**data):
    pass


async def other_job(**data):
    pass


def addition(task_id="a", schedule=MINUTELY, task=job, **options):
    prepared = prepare(task, schedule, {"id": task_id, **options})
    prepared.data = PACKING.pack(prepared.data, "data")
    return prepared


def row(task_id="a", schedule=MINUTELY, *occurrences, due=60, holds=(), fields=None, **options):
    """A task that was added an hour ago. `fields` are the row's, and `options` those of `add`."""
    added = addition(task_id, schedule, **options)
    next_at = None if due is None else at(due)
    plain = Row(task_id, 1, added.definition, schedule, added.data, None, at(-3600), next_at)
    progress = {"occurrences": occurrences, "numbered": len(occurrences), "holds": frozenset(holds)}
    return replace(plain, **progress | (fields or {}))


def queued(due=-60, **fields):
    return replace(Occurrence(at(due), 1, at(due)), **fields)


def running(due=-60, **fields):
    return replace(queued(due, attempt=1, lease=LEASE, started_at=at(due)), **fields)


def retrying(due=-60, again=5):
    return queued(due, attempt=1, retries=1, available_at=at(again))


def transaction(*rows, paused=(), truncated=(), **view):
    node = NodeView(PACKING, identity=LEASE.holder, name=LEASE.node, **view)
    return Transaction(at(0), node, {each.id: each for each in rows}, set(paused), set(truncated))


def applied(change, *rows, **options):
    """The transaction after `change`, which must leave the stored rows as they were."""
    copies, tx = [replace(each) for each in rows], transaction(*rows, **options)
    change.apply(tx)
    assert list(rows) == copies
    return tx


def told(tx):
    return [notice[0] for notice in tx.notices]


def dues(task):
    return [offset(each.scheduled_for) for each in task.occurrences]


def next_time(task):
    return task.next_at and offset(task.next_at)
