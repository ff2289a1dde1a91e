"""How much of each limit is in use."""

from collections.abc import Iterable

import attrs

from actors._gateway.gateway import StoreGateway
from actors._model.counts import Count
from actors._model.entries import content
from actors._model.enums import Status
from actors._model.needs import COUNT_PREFIX
from actors._model.row import Row
from actors._tasks.limit import Limit, parse_rate
from actors.stores._contract import TaskQuery

MAX_COUNTS = 500
MAX_SAMPLES = 200
"""Tasks of each kind to take limits' numbers from. A count has those only while work waits."""


@attrs.frozen
class LimitUse:
    name: str
    value: str | None  # of its `per`
    running: int
    concurrency: int | None
    rate: str | None
    started: int | None  # within the span of the rate
    waiting: bool


def limits_in_use(gateway: StoreGateway) -> list[LimitUse]:
    """Those that have been used lately, and those of declared tasks."""
    now, limits = gateway.now().timestamp(), {each.name: each for each in _sampled(gateway)}
    entries = gateway.store._entries(COUNT_PREFIX, MAX_COUNTS)
    counts = [content(entry, Count) for entry in entries]
    counts += map(Count, limits.keys() - {count.name for count in counts})
    uses = (_use(count, limits.get(count.name), now) for count in counts)
    return sorted(uses, key=lambda use: (use.name, not use.waiting, -use.running, use.value or ""))


def _sampled(gateway: StoreGateway) -> Iterable[Limit]:
    def find() -> list[Row]:
        query = TaskQuery(now=gateway.now(), limit=MAX_SAMPLES)
        wanted = [
            query,
            attrs.evolve(query, declared=True),
            attrs.evolve(query, status=Status.RUNNING),
        ]
        return [row for each in wanted for row in gateway.store.find(each)]

    return (limit for row in gateway.read(find) for limit in row.definition.options.limit)


def _use(count: Count, limit: Limit | None, now: float) -> LimitUse:
    concurrency, rate = (limit.concurrency, limit.rate) if limit else (None, None)
    if count.queues:
        allowed = count.queues[0].allowances[0]
        concurrency = allowed.concurrency
        rate = rate or (f"{allowed.starts}/{allowed.span:.10g}s" if allowed.starts else None)
    span = parse_rate(rate)[1].total_seconds() if rate else count.longest
    started = sum(each.count for each in count.starts if each.last > now - span) if span else None
    return LimitUse(
        count.name, count.value, count.running, concurrency, rate, started, bool(count.queues)
    )
