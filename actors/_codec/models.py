"""Keeping what a pydantic model has beside its values: which of its fields were set."""

from collections.abc import Iterator, Mapping
from typing import Any

from actors._codec.flattening import fields_of, is_model
from actors._codec.rebuilding import rebuild_model
from actors._codec.values import ValuePath, path_text


def unset_fields(value: object, path: ValuePath) -> dict[str, list[str]]:
    """Return the fields that were not set, by the path of each model in the value.

    Raise if a model has a private attribute that would be lost.
    """
    unset = {}
    for below, model in _models_in(value, ()):
        if private := model.__pydantic_private__:
            fresh = rebuild_model(type(model), fields_of(model)).__pydantic_private__ or {}
            if lost := [name for name in private if fresh.get(name, fresh) != private[name]]:
                raise TypeError(
                    f"{path_text((*path, *below))} has the private attribute {lost[0]}, which "
                    "would not come back as it is: make it a field, or pass it apart"
                )
        if names := sorted(type(model).model_fields.keys() - model.model_fields_set):
            unset[path_text(("", *below))] = names
    return unset


def mark_unset(rebuilt: object, unset: Mapping[str, list[str]]) -> None:
    """Restore what `unset_fields` returned.

    Every field is stored, since a default may be random. So validation takes them all as set.
    """
    for below, model in _models_in(rebuilt, ()) if unset else ():
        model.model_fields_set.difference_update(unset.get(path_text(("", *below)), ()))


def _models_in(value: Any, path: ValuePath) -> Iterator[tuple[ValuePath, Any]]:
    if is_model(type(value)):
        yield path, value
    if isinstance(value, Mapping):
        parts = value
    elif isinstance(value, list | tuple):
        parts = dict(enumerate(value))
    elif isinstance(value, set | frozenset):
        parts = {repr(each): each for each in value}
    else:
        parts = fields_of(value) or {}
    for key, part in parts.items():
        yield from _models_in(part, (*path, key))
