"""A task's data as JSON has shown it, and what a change to that JSON means for the real values.

JSON has no dates, no decimals and no difference between 1 and 1.0, and passwords are masked. So
what comes back as it was sent stays as it is, and a changed value keeps the type of the old one.
"""

import contextlib
from collections.abc import Callable, Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID

from starlette.exceptions import HTTPException

from actors.web import _documents as documents

_ABSENT = object()
_READERS: dict[type, Callable[[Any], object]] = {
    datetime: datetime.fromisoformat,
    date: date.fromisoformat,
    time: time.fromisoformat,
    timedelta: lambda seconds: timedelta(seconds=seconds),
    Decimal: lambda number: Decimal(str(number)),
    UUID: UUID,
}


def data_edits(data: Mapping[str, Any], given: object, based_on: object) -> dict[str, Any]:
    """The keywords for `edit`. `based_on` is what the editor had been shown, if that is known."""
    shown = documents.bounded(data)
    old = shown if based_on is None else based_on
    if not (isinstance(given, dict) and isinstance(old, dict)):
        raise ValueError('data must be an object, such as {"name": "value"}')
    changed = [key for key in old | given if not _same(_at(old, key), _at(given, key))]
    for key in changed:
        if not any(_same(_at(shown, key), _at(each, key)) for each in (old, given)):
            raise HTTPException(409, f"someone else has changed {key!r} in the data meanwhile")
    update = changed_values(data, {key: given[key] for key in changed if key in given})
    removed = [key for key in changed if key not in given]
    return {"update_data": update, "remove_data": removed} if changed else {}


def changed_values(data: Mapping[str, Any], given: object) -> dict[str, Any]:
    """Those of the given values that differ from what is shown."""
    if not isinstance(given, dict):
        raise ValueError('data must be an object, such as {"name": "value"}')
    shown = documents.bounded(data)
    return {
        key: _restored(data[key], shown[key], new, f"data[{key!r}]") if key in shown else new
        for key, new in given.items()
        if not _same(_at(shown, key), new)
    }


def _at(values: Mapping[str, Any], key: str) -> Any:
    return values.get(key, _ABSENT)


def _same(one: Any, other: Any) -> bool:
    """As `==`, but `True` is not 1."""
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(_same(one[key], other[key]) for key in one)
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(_same, one, other))
    return bool(one == other) and isinstance(one, bool) == isinstance(other, bool)


def _restored(old: Any, shown: Any, new: Any, place: str) -> Any:
    if _same(shown, new) or new is None:
        return None if new is None else old
    if _is_cut(shown) and (_is_cut(new) or not isinstance(old, str)):
        raise ValueError(f"{place} is too large to be shown whole, and so to be edited here")
    if isinstance(old, dict) and isinstance(new, dict):
        keys = {documents.text(key): key for key in old}
        return {
            keys.get(key, key): _restored(old[keys[key]], shown[key], each, f"{place}[{key!r}]")
            if key in keys
            else each
            for key, each in new.items()
        }
    if isinstance(old, list | tuple) and isinstance(new, list):
        items = [_restored_item(old, shown, at, each, place) for at, each in enumerate(new)]
        return tuple(items) if isinstance(old, tuple) else items
    return _as_type_of(old, shown, new, place)


def _is_cut(shown: Any) -> bool:
    return isinstance(shown, dict | list | str) and documents.MORE in shown


def _restored_item(old: Any, shown: list[Any], at: int, new: Any, place: str) -> Any:
    """An item that has only moved stays as it is. A new one gets the type of its neighbour."""
    near = min(at, len(old) - 1)
    same = (index for index in (near, *range(len(old))) if old and _same(shown[index], new))
    index = next(same, near)
    return _restored(old[index], shown[index], new, f"{place}[{at}]") if old else new


def _as_type_of(old: Any, shown: Any, new: Any, place: str) -> Any:
    if isinstance(old, str) and isinstance(new, str):
        if shown != old and documents.MASK in new:
            raise ValueError(f"{place} has a hidden password: type that in place of the ***")
        return new
    if type(old) is float and type(new) is int:
        return float(new)
    if type(old) in (str, int, float, bool, type(None), dict, list, tuple):
        return new
    with contextlib.suppress(KeyError, ValueError, TypeError, AttributeError, ArithmeticError):
        return _READERS[type(old)](new)
    raise ValueError(f"{place} is a {type(old).__name__}, and {new!r} cannot be read as one")
