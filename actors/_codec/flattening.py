"""Converting applications' own types to plain values, which name no class."""

import dataclasses
from collections.abc import Callable, Mapping
from datetime import date, time
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from typing import Any
from uuid import UUID

import attrs
import msgspec

from actors._codec.values import Json, ValuePath, compact, path_text

# These avoid `str(value)` and the like, which a subclass may override.
_TO_BASE: Mapping[type, Callable[[Any], object]] = {
    str: str.__str__,
    int: int.__int__,
    float: float.__float__,
    dict: dict,
    list: list,
    tuple: tuple,
}
STORED_TYPES = (*_TO_BASE, *Json.SCALARS)


class Flattener(Json):
    """Converts one value, and notes whether it takes an annotation to rebuild it."""

    def __init__(self) -> None:
        # A flattener only writes, so it skips setting up the readers of its base class.
        self.needs_annotation: str | None = None
        """Describes the first part that is not a stored type or a subclass of one."""
        self.has_models = False
        self._model_depth = 0

    def _plain_other(self, value: Any, path: ValuePath, bytes_left: list[int]) -> object:
        kind = type(value)
        base = next((each for each in STORED_TYPES if issubclass(kind, each)), None)
        if base is None:
            self._note(f"{path_text(path)} is a {kind.__name__}")
        if issubclass(kind, Enum):
            return self.plain(value.value, path, bytes_left)
        if base is not None and base in _TO_BASE:
            return self.plain(_TO_BASE[base](value), path, bytes_left)
        if base is not None:
            return self._plain_scalar(value, base)
        if issubclass(kind, set | frozenset):
            # Sort the items, or equal sets could have different texts.
            items = (self.plain(item, (*path, at), bytes_left) for at, item in enumerate(value))
            return sorted(items, key=compact)
        if issubclass(kind, PurePath | time):
            return self.plain(str(value), path, bytes_left)
        if is_model(kind):
            return self._plain_model(value, path, bytes_left)
        if issubclass(kind, msgspec.Struct):
            return self.plain(_struct_contents(value), path, bytes_left)
        if (fields := fields_of(value)) is not None:
            return self.plain(fields, path, bytes_left)
        return self._plain_unknown(value, path, bytes_left)

    def _plain_dict(self, value: dict[Any, Any], path: ValuePath, bytes_left: list[int]) -> object:
        by_text = {self._key_text(key, path): item for key, item in value.items()}
        if len(by_text) < len(value):
            raise TypeError(f"{path_text(path)} has keys that are the same as text")
        return super()._plain_dict(by_text, path, bytes_left)

    def _key_text(self, key: object, path: ValuePath) -> object:
        """Convert a key to text. Any other key is returned as it is, for `Json` to refuse."""
        if not isinstance(key, str):
            self._note(f"{path_text(path)} has the key {key!r}")
        if isinstance(key, Enum):
            key = key.value
        if isinstance(key, str):
            return str.__str__(key)
        if isinstance(key, date):
            return key.isoformat()
        return str(key) if isinstance(key, int | Decimal | UUID | PurePath) else key

    def _plain_model(self, model: Any, path: ValuePath, bytes_left: list[int]) -> object:
        self._model_depth += 1
        self.has_models = True
        try:
            contents = model.model_dump(by_alias=False, round_trip=True, warnings=False)
        except TypeError:  # pydantic turns a set of models into a set of dicts, which fails.
            contents = fields_of(model)
        plain = self.plain(contents, path, bytes_left)
        self._model_depth -= 1
        return plain

    def _plain_unknown(self, value: object, path: ValuePath, bytes_left: list[int]) -> object:
        what = f"{path_text(path)} is a {type(value).__name__}"
        if hasattr(type(value), "get_secret_value"):  # pydantic would write asterisks.
            raise TypeError(f"{what}, and a secret is not stored: pass a key to look it up by")
        if not self._model_depth:
            return super()._plain_other(value, path, bytes_left)
        from pydantic_core import to_jsonable_python

        try:  # This is for URLs, addresses and other types that pydantic reads back from text.
            contents = to_jsonable_python(value)
        except ValueError:
            raise TypeError(f"{what}, which pydantic cannot serialize") from None
        return self.plain(contents, path, bytes_left)

    def _note(self, part: str) -> None:
        self.needs_annotation = self.needs_annotation or part


def is_model(kind: type) -> bool:
    """Return whether the class is a pydantic model, without importing pydantic."""
    return hasattr(kind, "model_validate") and hasattr(kind, "model_dump")


def fields_of(value: Any) -> dict[str, object] | None:
    """Return the fields of a dataclass, an attrs class, a struct or a model, or else `None`."""
    kind = type(value)
    if is_model(kind):
        return dict(value.model_extra or {}) | {n: getattr(value, n) for n in kind.model_fields}
    if issubclass(kind, msgspec.Struct):
        return msgspec.structs.asdict(value)
    if attrs.has(kind):
        names = list(attrs.fields_dict(kind))
    elif dataclasses.is_dataclass(kind):
        names = [field.name for field in dataclasses.fields(kind)]
    else:
        return None
    return {name: getattr(value, name) for name in names if hasattr(value, name)}


def _struct_contents(struct: Any) -> object:
    """Lay a struct out as msgspec reads it. `to_builtins` would lose the types of its fields."""
    config = struct.__struct_config__
    contents = {} if config.tag is None else {config.tag_field: config.tag}
    contents |= zip(struct.__struct_encode_fields__, msgspec.structs.astuple(struct), strict=True)
    if config.array_like:
        return list(contents.values())
    return {name: value for name, value in contents.items() if value is not msgspec.UNSET}
