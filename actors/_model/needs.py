"""Which counts a task's next run has to fit in."""

import enum
import functools
import hashlib
import json
from collections.abc import Mapping
from typing import Any, NamedTuple

from actors._model.counts import Allowance
from actors._model.entries import entry_id
from actors._model.row import Row
from actors._model.transaction import Transaction
from actors._tasks.definition import Definition
from actors._tasks.limit import Limit, parse_rate
from actors._tasks.packing import Packed, Packing

COUNT_PREFIX = entry_id("limit")
MAX_VALUE_SHOWN = 100


class Need(NamedTuple):
    entry: str
    queue: str  # in which it waits for that
    name: str
    per: str | None
    value: str | None  # in words
    allowances: tuple[Allowance, ...]

    def __str__(self) -> str:
        return f"the limit {self.name!r}" + (f" for {self.value}" if self.value else "")


def needs_of(tx: Transaction, row: Row) -> tuple[Need, ...]:
    """Those with a `per` come first."""
    pinned = row.occurrences and (upcoming := row.next_up) and upcoming.pinned
    definition, packed = row.definition, pinned.data if pinned else row.data
    known = tx.needs.get(row.id)
    if known is None or known[0] is not definition or known[1] is not packed:
        needs = _needs(definition, _values(definition, packed, tx.node.packing))
        known = tx.needs[row.id] = definition, packed, needs
    return known[2]


def _values(definition: Definition, packed: Packed, packing: Packing) -> tuple[str, ...]:
    if not (keys := _keys(definition)):
        return ()
    try:
        data: Mapping[str, Any] = packing.unpack(packed)
    except ValueError:  # its run reports the damage
        data = {}
    if not data.keys() >= keys.keys():
        data = {**definition.code.parameter_defaults, **data}
    return tuple([_as_text(data.get(key)) for key in keys])


@functools.lru_cache(maxsize=1024)
def _keys(definition: Definition) -> dict[str, None]:
    return dict.fromkeys(limit.per for limit in definition.options.limit if limit.per)


@functools.lru_cache(maxsize=8192)
def _needs(definition: Definition, values: tuple[str, ...]) -> tuple[Need, ...]:
    limits = definition.options.limit
    value_of = dict[str | None, str](zip(_keys(definition), values, strict=True))
    signature = [(each.name, each.concurrency, each.rate, each.per) for each in limits]
    needs: dict[str, Need] = {}
    for limit in sorted(limits, key=lambda limit: limit.per is None):
        value = value_of.get(limit.per)
        entry = COUNT_PREFIX + _digest(limit.name, value)
        shown = value and f"{limit.per}={value[:MAX_VALUE_SHOWN]}"
        need = needs.get(entry) or Need(
            entry, _digest(entry, signature), limit.name, limit.per, shown, ()
        )
        needs[entry] = need._replace(allowances=(*need.allowances, _allowance(limit)))
    return tuple(needs.values())


def _allowance(limit: Limit) -> Allowance:
    if limit.rate is None:
        return Allowance(limit.concurrency, None, 0)
    starts, span = parse_rate(limit.rate)
    return Allowance(limit.concurrency, starts, span.total_seconds())


def _as_text(value: object) -> str:
    """The same for values that are stored alike, such as a `StrEnum` and its text."""
    if type(value) is int:
        return str(value)
    try:
        text = _encode(value)
    except (TypeError, ValueError):  # in memory it can be anything
        text = repr(value)
    return text.encode(errors="backslashreplace").decode()


def _stand_in(value: object) -> object:
    return value.value if isinstance(value, enum.Enum) else str(value)


_encode = json.JSONEncoder(sort_keys=True, ensure_ascii=False, default=_stand_in).encode


def _digest(*parts: object) -> str:
    return hashlib.blake2b(json.dumps(parts).encode(), digest_size=12).hexdigest()
