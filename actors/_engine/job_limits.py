"""Which limits a job has to fit in. A job keeps them as JSON from the time that it is made."""

import enum
import functools
import hashlib
import json
from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec import Struct

from actors._engine.counts import Allowance
from actors._tasks.definition import Definition
from actors._tasks.limit import Limit, parse_rate
from actors._tasks.packing import Packed, Packing

MAX_VALUE_SHOWN = 100


class Need(Struct, frozen=True, array_like=True):
    """One limit that a job must fit in, for the job's value of `per`."""

    id: str
    name: str
    value: str | None  # The key and the value of its `per`, in words.
    allowances: tuple[Allowance, ...]

    def __str__(self) -> str:
        return f"the limit {self.name!r}" + (f" for {self.value}" if self.value else "")


def limits_of(definition: Definition, packed: Packed, packing: Packing) -> str:
    """Return the limits of a job with this data, as the JSON for `JobRow.limits`."""
    values: tuple[str, ...] = ()
    if keys := _keys(definition.options.limit):
        try:
            data: Mapping[str, Any] = packing.unpack(packed)
        except ValueError:  # The data is damaged, which the job's run will report.
            data = {}
        if not data.keys() >= keys.keys():
            data = {**definition.code.parameter_defaults, **data}
        values = tuple([_as_text(data.get(key)) for key in keys])
    return _encode_limits(definition.options.limit, values)


@functools.lru_cache(maxsize=8192)
def needs_in(limits: str) -> tuple[Need, ...]:
    """Decode `JobRow.limits`. The limits that have a `per` come first."""
    try:
        return msgspec.json.decode(limits, type=tuple[Need, ...])
    except msgspec.DecodeError:  # One damaged job must not stop all the work that has limits.
        return ()


@functools.lru_cache(maxsize=1024)
def _keys(limits: tuple[Limit, ...]) -> dict[str, None]:
    return dict.fromkeys(limit.per for limit in limits if limit.per)


@functools.lru_cache(maxsize=8192)
def _encode_limits(limits: tuple[Limit, ...], values: tuple[str, ...]) -> str:
    value_of = dict[str | None, str](zip(_keys(limits), values, strict=True))
    needs: dict[str, Need] = {}
    for limit in sorted(limits, key=lambda limit: limit.per is None):
        value = value_of.get(limit.per)
        key = hashlib.blake2b(json.dumps([limit.name, value]).encode(), digest_size=12).hexdigest()
        earlier = needs[key].allowances if key in needs else ()
        shown = value and f"{limit.per}={value[:MAX_VALUE_SHOWN]}"
        needs[key] = Need(key, limit.name, shown, (*earlier, _allowance(limit)))
    return msgspec.json.encode(list(needs.values())).decode()


def _allowance(limit: Limit) -> Allowance:
    if limit.rate is None:
        return Allowance(limit.concurrency, None, 0)
    starts, span = parse_rate(limit.rate)
    return Allowance(limit.concurrency, starts, span.total_seconds())


def _as_text(value: object) -> str:
    """Return the same text for values that are stored alike, such as a `StrEnum` and its value."""
    if type(value) is int:
        return str(value)
    try:
        text = _encode(value)
    except (TypeError, ValueError):  # In memory, the value can be any object.
        text = repr(value)
    return text.encode(errors="backslashreplace").decode()


def _json_default(value: object) -> object:
    return value.value if isinstance(value, enum.Enum) else str(value)


_encode = json.JSONEncoder(sort_keys=True, ensure_ascii=False, default=_json_default).encode
