"""Turning an edit of a task's data, made on its JSON form, into an edit of the real values.

JSON has no dates, no decimals and no difference between 1 and 1.0, and passwords are masked in it.
So a value that comes back as it was sent is left alone, and a changed value keeps its old type.
"""

from collections.abc import Callable, Mapping, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID

from starlette.exceptions import HTTPException

from actors.web import _documents as documents

_ABSENT = object()
_PARSERS: dict[type, Callable[[Any], object]] = {
    datetime: datetime.fromisoformat,
    date: date.fromisoformat,
    time: time.fromisoformat,
    timedelta: lambda seconds: timedelta(seconds=seconds),
    Decimal: lambda number: Decimal(str(number)),
    UUID: UUID,
}


def data_edits(data: Mapping[str, Any], given: object, based_on: object) -> dict[str, Any]:
    """Return the keywords for `edit`, or raise a 409 if someone else has changed the same key.

    `based_on` is the data that the editor was shown, if that is known.
    """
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
    """Return the given values that differ from those shown, converted to their old types."""
    if not isinstance(given, dict):
        raise ValueError('data must be an object, such as {"name": "value"}')
    shown = documents.bounded(data)
    return {
        key: _restored(data.get(key), _at(shown, key), new, f"data[{key!r}]")
        for key, new in given.items()
        if not _same(_at(shown, key), new)
    }


def _at(values: Mapping[str, Any], key: str) -> Any:
    return values.get(key, _ABSENT)


def _same(one: Any, other: Any) -> bool:
    """Compare as `==` does, except that `True` differs from 1."""
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(_same(one[key], other[key]) for key in one)
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(_same, one, other))
    return bool(one == other) and isinstance(one, bool) == isinstance(other, bool)


def _restored(old: Any, shown: Any, new: Any, place: str) -> Any:
    """Return the real value that the JSON value `new` stands for.

    `old` is the real value before the edit, and `shown` its JSON form. If `shown` is absent, `old`
    is only an example of the type. `place` names the value in errors.
    """
    if _same(shown, new):
        return old
    if _is_truncated(shown) and (_is_truncated(new) or not isinstance(old, str)):
        raise ValueError(f"{place} is too large to be shown whole, and so to be edited here")
    if isinstance(new, dict) and isinstance(old, dict | None):
        keys = {documents.text(key): key for key in old or ()}
        return {
            keys.get(key, key): _restored(
                old[keys[key]] if old and key in keys else None,
                _at(shown, key) if isinstance(shown, dict) else _ABSENT,
                each,
                f"{place}[{key!r}]",
            )
            for key, each in new.items()
        }
    if isinstance(new, list) and isinstance(old, list | tuple | None):
        items = _restored_items(old or [], shown if isinstance(shown, list) else [], new, place)
        return tuple(items) if isinstance(old, tuple) else items
    if type(old) in (str, int, float, bool, dict, list, tuple) and isinstance(new, dict | list):
        return _restored(None, _ABSENT, new, place)
    return _as_type_of(old, new, place)


def _is_truncated(shown: Any) -> bool:
    return isinstance(shown, dict | list | str) and documents.MORE in shown


def _restored_items(old: Sequence[Any], shown: list[Any], new: list[Any], place: str) -> list[Any]:
    """Restore the items of a list.

    If at most one item has changed, each is matched with the old one at its index. Otherwise an
    item is accepted only if every old item that it could stand for gives the same result.
    """
    places = [f"{place}[{at}]" for at in range(len(new))]
    if len(shown) == len(new) and sum(map(_same, shown, new)) >= len(new) - 1:
        return list(map(_restored, old, shown, new, places))
    items = []
    for item, where in zip(new, places, strict=True):
        unchanged = [each for each, seen in zip(old, shown, strict=False) if _same(seen, item)]
        candidates = unchanged or [_restored(each, _ABSENT, item, where) for each in old or [None]]
        if any(each != candidates[0] for each in candidates):
            raise ValueError(f"{where} could be read in several ways: change one item at a time")
        items.append(candidates[0])
    return items


def _as_type_of(old: Any, new: Any, place: str) -> Any:
    if isinstance(new, str) and documents.has_mask(new):
        raise ValueError(f"{place} has a hidden password: type that in place of the ***")
    if type(old) is float and type(new) is int:
        return float(new)
    if new is None or type(old) in (str, int, float, bool, type(None), dict, list, tuple):
        return new
    try:
        value: Any = _PARSERS[type(old)](new)
    except (KeyError, ValueError, TypeError, AttributeError, ArithmeticError):
        kind = type(old).__name__
        raise ValueError(f"{place} is a {kind}, and {new!r} cannot be read as one") from None
    keeps_zone = type(old) is datetime and value.utcoffset() in (None, old.utcoffset())
    return value.replace(tzinfo=old.tzinfo) if keeps_zone else value
