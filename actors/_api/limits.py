"""How much of each limit is in use."""

from collections.abc import Iterable

from actors._db.session import Session
from actors._db.tables import LIMITS, LimitRow
from actors._engine.limits import counts_in
from actors._model.reports import LimitUse
from actors._tasks.limit import Limit, parse_rate

MAX_COUNTS = 500
MAX_SAMPLES = 200
"""Tasks of each kind to take limits' numbers from. A count has those only while work waits."""


def limits_in_use(session: Session, known: Iterable[Limit], now: float) -> list[LimitUse]:
    """Those that have been used lately, and the `known` ones."""
    limits, rows = (
        {each.name: each for each in known},
        session.select(LIMITS, "TRUE", limit=MAX_COUNTS),
    )
    rows += (LimitRow("", name, None, "{}") for name in limits.keys() - {row.name for row in rows})
    uses = (_use(row, limits.get(row.name), now) for row in rows)
    return sorted(uses, key=lambda use: (use.name, not use.waiting, -use.running, use.value or ""))


def _use(row: LimitRow, limit: Limit | None, now: float) -> LimitUse:
    counts = counts_in(row)
    concurrency, rate = (limit.concurrency, limit.rate) if limit else (None, None)
    for gate in counts.gates.values():
        allowed = gate.allowances[0]
        concurrency = allowed.concurrency
        rate = rate or (f"{allowed.starts}/{allowed.span:.10g}s" if allowed.starts else None)
    span = parse_rate(rate)[1].total_seconds() if rate else counts.longest
    started = sum(each.count for each in counts.starts if each.last > now - span) if span else None
    return LimitUse(
        row.name, row.value, counts.running, concurrency, rate, started, bool(counts.gates)
    )
