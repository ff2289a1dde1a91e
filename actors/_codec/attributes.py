"""Converting a task's stored attributes to the plain values in its state, and back."""

import functools
import sys
from typing import Any

from actors._codec.flattening import Flattener
from actors._codec.rebuilding import check_same, rebuild
from actors._codec.values import JSON, MAX_BYTES, ValuePath, encode, path_text
from actors._tasks.signatures import evaluated, written_annotation
from actors._tasks.stored import Stored

_SCALARS = (int, str, bool, type(None))


def flat(attribute: Stored, value: object) -> Any:
    """Return a copy of the attribute's value that consists of plain values."""
    if type(value) in _SCALARS:
        return value
    plain = Flattener().plain(value, path_of(attribute), [MAX_BYTES])
    return JSON.load(encode(plain, attribute.name))


def load(attribute: Stored, plain: object) -> Any:
    """Rebuild the attribute's value by its annotation. The result shares nothing with `plain`."""
    annotation, copied = _annotation_of(attribute), flat(attribute, plain)
    if annotation in (Any, object, type(plain)):
        return copied
    return rebuild(copied, annotation, path_of(attribute))


def check_comes_back(attribute: Stored, value: object, plain: object) -> None:
    """Raise unless loading `plain` would give `value` again."""
    check_same(value, load(attribute, plain), path_of(attribute))


def first_loss(old: Any, new: Any, path: ValuePath) -> str | None:
    """Return the path of a part that `old` has and `new` lacks, as after a field was removed."""
    if type(old) in (list, tuple) and type(new) in (list, tuple):
        old, new = dict(enumerate(old)), dict(enumerate(new))
    if not (type(old) is dict and type(new) is dict):
        return None
    for key, item in old.items():
        if key not in new:
            return path_text((*path, key))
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
