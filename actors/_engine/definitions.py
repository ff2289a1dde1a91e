"""A stored task's definition and data, as this process has them."""

import contextlib

from actors._db.tables import TaskRow
from actors._engine.local_code import LocalCode
from actors._tasks.definition import Definition
from actors._tasks.packing import Packed, Packing


class Definitions:
    """It serves one transaction or query, so that a module that is reloaded takes effect."""

    __slots__ = ("_code", "_found", "packing", "problems")

    def __init__(self, packing: Packing, code: LocalCode | None) -> None:
        self.packing = packing
        self._code = code
        self._found: dict[Packed, Definition] = {}
        self.problems: dict[Packed, str] = {}  # Why this node cannot run a definition.

    def of(self, packed: Packed) -> Definition:
        """With this node's class attributes if it has the code, and otherwise as it was stored."""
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
        """Data that `add` did not give follows the class attribute, as the options do."""
        if self._code and "data" not in definition.given and (own := definition.code.defaults):
            with contextlib.suppress(TypeError, ValueError):  # It then keeps its stored data.
                return self.packing.pack_data(own.data, definition.code)
        return stored

    def data_of(self, task: TaskRow) -> Packed:
        return self.data(self.of(task.definition), task.data)
