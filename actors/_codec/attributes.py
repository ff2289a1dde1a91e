"""Stored attributes as the plain values of a task's state, and back."""

import functools
import sys
from typing import Any

from actors._codec.flattening import Flattener
from actors._codec.rebuilding import rebuild
from actors._codec.typed import check_same
from actors._codec.values import MAX_BYTES, Json, ValuePath, encode, place
from actors._tasks.signatures import evaluated, written_annotation
from actors._tasks.stored import Stored

_json = Json()
_SCALARS = (int, str, bool, type(None))


def flat(attribute: Stored, value: object) -> Any:
    """A copy that has only plain values."""
    if type(value) in _SCALARS:
        return value
    plain = Flattener().plain(value, path_of(attribute), [MAX_BYTES])
    return _json.load(encode(plain, attribute.name))


def load(attribute: Stored, plain: object) -> Any:
    """The value shares nothing with `plain`."""
    annotation, copied = _annotation_of(attribute), flat(attribute, plain)
    if annotation in (Any, object, type(plain)):
        return copied
    return rebuild(copied, annotation, path_of(attribute))


def check_comes_back(attribute: Stored, value: object, plain: object) -> None:
    check_same(value, load(attribute, plain), path_of(attribute))


def first_loss(old: Any, new: Any, path: ValuePath) -> str | None:
    """The place of something that `old` has and `new` lacks, as after a field was removed."""
    if type(old) in (list, tuple) and type(new) in (list, tuple):
        old, new = dict(enumerate(old)), dict(enumerate(new))
    if not (type(old) is dict and type(new) is dict):
        return None
    for key, item in old.items():
        if key not in new:
            return place((*path, key))
        if loss := first_loss(item, new[key], (*path, key)):
            return loss
    return None


def path_of(attribute: Stored) -> ValuePath:
    return (f"{attribute.owner.__name__}.{attribute.name}",)


@functools.lru_cache(maxsize=1024)
def _annotation_of(attribute: Stored) -> Any:
    owner = attribute.owner
    written = written_annotation(owner, attribute.name)
    return evaluated(written, vars(sys.modules[owner.__module__]), owner)
