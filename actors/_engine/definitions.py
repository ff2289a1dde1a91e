"""A stored task's definition and data, as this process has them."""

import contextlib

from actors._db.tables import TaskRow
from actors._engine.local_code import LocalCode
from actors._tasks.definition import Definition
from actors._tasks.packing import Packed, Packing


class Definitions:
    """A cache of unpacked definitions.

    It lasts for one transaction or query only, so that a reloaded module takes effect.
    """

    __slots__ = ("_code", "_found", "packing", "problems")

    def __init__(self, packing: Packing, code: LocalCode | None) -> None:
        self.packing = packing
        self._code = code
        self._found: dict[Packed, Definition] = {}
        self.problems: dict[Packed, str] = {}  # Why this node cannot run a definition.

    def of(self, packed: Packed) -> Definition:
        """Unpack a definition, and apply this node's class attributes if it has the code."""
        if (definition := self._found.get(packed)) is None:
            definition = self.packing.unpack_definition(packed)
            if self._code is not None:
                try:
                    definition = self._code.localised(definition)
                except (TypeError, ValueError) as error:
                    self.problems[packed] = str(error)
            self._found[packed] = definition
        return definition

    def pack(self, definition: Definition) -> Packed:
        packed = self.packing.pack_definition(definition)
        if definition.code.target is not None:
            self._found[packed] = definition
        return packed

    def can_run(self, packed: Packed) -> bool:
        return self.of(packed).code.target is not None and packed not in self.problems

    def data(self, definition: Definition, stored: Packed) -> Packed:
        """Return the task's data.

        Unless `add` gave data, it comes from the class attribute, as the options do.
        """
        if self._code and "data" not in definition.given and (own := definition.code.defaults):
            # If the attribute is unusable, keep the stored data.
            with contextlib.suppress(TypeError, ValueError):
                return self.packing.pack_data(own.data, definition.code)
        return stored

    def data_of(self, task: TaskRow) -> Packed:
        return self.data(self.of(task.definition), task.data)
