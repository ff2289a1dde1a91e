"""Python values as JSON, from which they come back equal and with the same types.

A type that JSON lacks is written as `{"$": tag, "value": ...}`. Nothing is pickled.
"""

import base64
import json
import math
from collections.abc import Callable, Mapping
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any, ClassVar, TypeAlias
from uuid import UUID
from zoneinfo import ZoneInfo

from actors._values import unfrozen

MAX_BYTES = 2**20
MAX_DEPTH = 100

ValuePath: TypeAlias = tuple[object, ...]
"""A name, and the keys and indexes that lead from it to a value."""

compact = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False, check_circular=False).encode


def _from_datetime(value: datetime) -> object:
    if isinstance(value.tzinfo, ZoneInfo) and value.tzinfo.key:
        return [value.replace(tzinfo=None).isoformat(), value.tzinfo.key, value.fold]
    return value.isoformat()


def _to_datetime(value: Any) -> datetime:
    if isinstance(value, str):
        return datetime.fromisoformat(value)
    return datetime.fromisoformat(value[0]).replace(tzinfo=ZoneInfo(value[1]), fold=value[2])


class Json:
    """The codec for `data` and `state`. A subclass can add types."""

    SCALARS: ClassVar[Mapping[type, tuple[Callable[[Any], object], Callable[[Any], object]]]] = {
        unfrozen(datetime): (_from_datetime, _to_datetime),
        unfrozen(date): (date.isoformat, date.fromisoformat),
        timedelta: (lambda d: [d.days, d.seconds, d.microseconds], lambda v: timedelta(*v)),
        Decimal: (str, Decimal),
        UUID: (str, UUID),
        bytes: (lambda value: base64.b64encode(value).decode(), base64.b64decode),
    }
    COLLECTIONS: ClassVar[tuple[type, ...]] = (tuple,)

    def __init__(self) -> None:
        self._readers: dict[str, Callable[[Any], object]] = {
            **{kind.__name__: read for kind, (_, read) in self.SCALARS.items()},
            **{kind.__name__: kind for kind in (*self.COLLECTIONS, dict)},
            "typed": lambda plain: plain,  # This tag is explained in typed.py.
        }
        self.load = json.JSONDecoder(object_hook=self._untag).decode

    def dump(self, value: object, path: str) -> str:
        """Return the value as text. If a part cannot be stored, the error names it below `path`."""
        return encode(self.plain(value, (path,), [MAX_BYTES]), path)

    def plain(self, value: Any, path: ValuePath, bytes_left: list[int]) -> object:
        """Convert `value` to JSON's own types, and subtract its size from `bytes_left[0]`."""
        kind = type(value)
        # Counting along the way refuses a huge value early, before all of it is converted.
        bytes_left[0] -= len(value) + 1 if kind is str or kind is bytes else 1
        if bytes_left[0] < 0:
            raise _too_large(path[0])
        if kind is str or kind is int or kind is bool or value is None:
            return value
        if len(path) > MAX_DEPTH:
            raise ValueError(
                f"{path_text(path[:4])}... is nested over {MAX_DEPTH} deep, or holds itself"
            )
        if kind is float:
            if not math.isfinite(value):
                raise ValueError(f"{path_text(path)} is {value}, which JSON has no number for")
            return value
        if kind is dict:
            return self._plain_dict(value, path, bytes_left)
        if kind is list or kind in self.COLLECTIONS:
            items = [self.plain(item, (*path, at), bytes_left) for at, item in enumerate(value)]
            if kind is set or kind is frozenset:
                items.sort(key=compact)  # Otherwise equal sets could have different texts.
            return items if kind is list else tagged(kind.__name__, items)
        if (kind := unfrozen(kind)) in self.SCALARS:
            return self._plain_scalar(value, kind)
        return self._plain_other(value, path, bytes_left)

    def _plain_scalar(self, value: object, kind: type) -> object:
        return tagged(kind.__name__, self.SCALARS[kind][0](value))

    def _plain_dict(self, value: dict[Any, Any], path: ValuePath, bytes_left: list[int]) -> object:
        for key in value:
            if type(key) is not str:
                raise TypeError(
                    f"{path_text(path)} has the key {key!r}, but stored keys must be text"
                )
            bytes_left[0] -= len(key)
        plain = {key: self.plain(item, (*path, key), bytes_left) for key, item in value.items()}
        return tagged("dict", list(plain.items())) if "$" in plain else plain

    def _plain_other(self, value: object, path: ValuePath, bytes_left: list[int]) -> object:
        raise TypeError(
            f"{path_text(path)} is a {type(value).__name__}, which can be neither stored nor sent "
            "to a process. Use JSON values, tuples, datetime, date, timedelta, Decimal, UUID and "
            "bytes; for anything else, pass a key to look it up by, or use shared="
        )

    def _untag(self, plain: dict[str, Any]) -> object:
        return self._readers[plain["$"]](plain["value"]) if "$" in plain else plain


JSON = Json()


def encode(plain: object, name: str) -> str:
    """Write what `Json.plain` returned as text. `name` is for the error if that is too large."""
    try:
        # No database takes a lone surrogate. Python's escape for one is also valid JSON.
        encoded = compact(plain).encode(errors="backslashreplace")
    except ValueError:  # Python converts an int of at most 4,300 digits.
        raise ValueError(f"{name} has an int with too many digits: pass it as bytes") from None
    if len(encoded) > MAX_BYTES:
        raise _too_large(name)
    return encoded.decode()


def tagged(tag: str, value: object) -> dict[str, object]:
    return {"$": tag, "value": value}


def path_text(path: ValuePath) -> str:
    """Write a path as Python would index it, such as "data['items'][0]"."""
    return str(path[0]) + "".join(f"[{step!r}]" for step in path[1:])


def _too_large(name: object) -> ValueError:
    return ValueError(f"{name} is larger than 1 MiB as JSON: keep it elsewhere, and pass a key")
