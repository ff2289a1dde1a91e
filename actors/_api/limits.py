"""How much of each limit is in use."""

from collections import defaultdict
from collections.abc import Iterable

from actors._db.session import Lock, Session
from actors._db.tables import LIMITS, WAITLISTS, JobRow, LimitRow, Row
from actors._engine.job_limits import needs_in
from actors._engine.limits import PARKED_JOBS, counts_in
from actors._model.reports import LimitUse
from actors._tasks.limit import Limit, parse_rate

MAX_NAMED = 5
"""How many of a limit's holders, and of its waiters, are listed by name."""

MAX_COUNTS = 500

MAX_SAMPLES = 200
"""How many tasks of each kind are read for the sizes of their limits.

A limit's own row records its size only while jobs are waiting for it.
"""


class _Holder(Row):
    task_id: str
    limits: str | None


def limits_in_use(session: Session, known: Iterable[Limit], now: float) -> list[LimitUse]:
    """Report on the limits that have been used lately, and on the `known` ones."""
    limits = {each.name: each for each in known}
    rows = session.select(LIMITS, "TRUE", limit=MAX_COUNTS)
    rows += (LimitRow("", name, None, "{}") for name in limits.keys() - {row.name for row in rows})
    holders = _by_limit(session.rows(_Holder, "actors_jobs WHERE state = 'running'"))
    waitlists = [each.id for each in session.select(WAITLISTS, "TRUE", limit=MAX_COUNTS)]
    waiters = _by_limit(
        session.first_of_each(PARKED_JOBS, waitlists, limit=MAX_NAMED, lock=Lock.NONE)
    )
    uses = (_use(row, limits.get(row.name), now, holders[row.id], waiters[row.id]) for row in rows)
    return sorted(uses, key=lambda use: (use.name, not use.waiting, -use.running, use.value or ""))


def _by_limit(jobs: Iterable[_Holder | JobRow]) -> dict[str, list[str]]:
    ids = defaultdict(list)
    for job in jobs:
        for need in needs_in(job.limits or "[]"):
            ids[need.id].append(job.task_id)
    return ids


def _use(
    row: LimitRow, limit: Limit | None, now: float, holders: list[str], waiters: list[str]
) -> LimitUse:
    counts = counts_in(row)
    concurrency, rate = (limit.concurrency, limit.rate) if limit else (None, None)
    for gate in counts.gates.values():
        allowed = gate.allowances[0]
        concurrency = allowed.concurrency
        rate = rate or (f"{allowed.starts}/{allowed.span:.10g}s" if allowed.starts else None)
    span = parse_rate(rate)[1].total_seconds() if rate else counts.longest
    started = sum(each.count for each in counts.starts if each.last > now - span) if span else None
    named = tuple(holders[:MAX_NAMED]), tuple(waiters[:MAX_NAMED])
    is_full = bool(counts.gates and waiters)
    return LimitUse(
        row.name, row.value, counts.running, concurrency, rate, started, is_full, *named
    )
