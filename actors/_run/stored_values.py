"""The stored attributes of an instance, for one run or message.

Each run reads them anew from the state that came with its claim, so none is ever stale.
"""

import functools
from collections.abc import Sequence
from typing import Any

from actors._codec import attributes
from actors._tasks.context import StepContext
from actors._tasks.current import current
from actors._tasks.stored import Stored

_UNREAD = object()


class StoredValues:
    """Maps each stored attribute to its value. One that is never used is never decoded."""

    def __init__(self, declared: Sequence[Stored], state: dict[str, Any]) -> None:
        self._declared = declared
        self._state = state
        self._values: dict[Stored, Any] = {}
        # Each value as it was read, in plain form, to detect changes.
        self._as_read: dict[Stored, Any] = {}
        self._has_deleted = False

    def __contains__(self, attribute: Stored) -> bool:
        return True  # An attribute that is not in the state has its default.

    def __getitem__(self, attribute: Stored) -> Any:
        if attribute not in self._values:
            self._values[attribute] = value = self._load(attribute)
            self._as_read[attribute] = attributes.flat(attribute, value)
        self._watch_in_step(attribute)
        return self._values[attribute]

    def __setitem__(self, attribute: Stored, value: object) -> None:
        self._watch_in_step(attribute)
        self._values[attribute] = value

    def pop(self, attribute: Stored, _: object = None) -> None:
        self._watch_in_step(attribute)
        self._state.pop(attribute.name, None)
        self._values.pop(attribute, None)
        self._as_read.pop(attribute, None)
        self._has_deleted = True

    def _load(self, attribute: Stored) -> Any:
        if attribute.name not in self._state:
            return attribute.factory()
        try:
            return attributes.load(attribute, self._state[attribute.name])
        except TypeError as error:
            raise TypeError(f"the stored {error}. {_how_to_convert(attribute)}") from None

    def _watch_in_step(self, attribute: Stored) -> None:
        """Note the value inside a step, which must not change it, since a replay skips steps."""
        if type(ctx := current()) is StepContext:
            ctx._watch(f"self.{attribute.name}", functools.partial(self._flat, attribute))

    def _flat(self, attribute: Stored) -> Any:
        if attribute not in self._values:
            return _UNREAD if attribute.name in self._state else None
        return attributes.flat(attribute, self._values[attribute])

    def refuse_changes(self, message: str) -> None:
        """Raise if an attribute has changed. Its name fills the `{}` in `message`."""
        for attribute in self._changes():
            raise RuntimeError(message.format(f"self.{attribute.name}"))

    def _changes(self) -> dict[Stored, Any]:
        """Return the changed values in plain form.

        They are compared by `repr`, since `==` would miss a dict's new order, or `True` for 1.
        """
        now, old = {each: self._flat(each) for each in self._values}, self._as_read
        return {each: new for each, new in now.items() if repr(new) != repr(old.get(each, _UNREAD))}

    def save(self) -> None:
        """Write the changes into the state.

        Nothing is stored while all attributes have their defaults, so a call that only reads an
        addressed actor leaves no row behind.
        """
        state = self._state
        for attribute, plain in self._changes().items():
            attributes.check_comes_back(attribute, self._values[attribute], plain)
            self._refuse_loss(attribute)
            state[attribute.name] = plain
        absent = [each for each in self._declared if each.name not in state]
        is_empty = self._has_deleted or len(absent) == len(self._declared)
        if is_empty and all(map(self._has_default, self._declared)):
            for each in self._declared:
                state.pop(each.name, None)
        else:
            state |= {each.name: attributes.flat(each, self[each]) for each in absent}

    def _has_default(self, attribute: Stored) -> bool:
        """Whether the value is the default. That of a factory such as `uuid4` never is."""
        value = self._state.get(attribute.name, self._as_read.get(attribute, _UNREAD))
        return value is _UNREAD or bool(value == attributes.flat(attribute, attribute.factory()))

    def _refuse_loss(self, attribute: Stored) -> None:
        """Raise if saving would drop stored data that today's annotation has no field for."""
        old, path = self._state.get(attribute.name), attributes.path_of(attribute)
        if loss := attributes.first_loss(old, self._as_read.get(attribute), path):
            raise TypeError(
                f"saving would lose the stored {loss}, for which the annotation has no place. "
                f"{_how_to_convert(attribute)}"
            )


def _how_to_convert(attribute: Stored) -> str:
    return (
        f"It is kept as it was: convert ctx.state[{attribute.name!r}] before the first use of "
        f"self.{attribute.name}"
    )
