"""A store as one process uses it."""

from collections.abc import Callable
from datetime import datetime

from actors._codec.packing import DurablePacking, MemoryPacking
from actors._db.database import Database
from actors._engine.local_code import Background, LocalCode
from actors._tasks.packing import Packing


class Store:
    """A database, with the packing and the code that this process uses on it.

    A node passes a `background` for its imports. A client passes none, since it imports no task.
    """

    def __init__(
        self, database: Database, now: Callable[[], datetime], background: Background | None = None
    ) -> None:
        self.database = database
        self.now = now
        self.packing: Packing = DurablePacking() if database.durable else MemoryPacking()
        # Tasks in memory hold their code as objects, so there is nothing to import.
        self.code = LocalCode(background) if background and database.durable else None
        self._lacking_in_memory: set[str] = set()

    @property
    def lacking(self) -> list[str]:
        """The `needs` of the tasks that this node has found it cannot run."""
        return self.code.lacking if self.code else list(self._lacking_in_memory)

    def has(self, needs: str) -> bool:
        return self.code.has(needs) if self.code else needs not in self._lacking_in_memory

    def note_lacking(self, needs: str, why: str) -> None:
        if self.code:
            self.code.note_lacking(needs, why)
        else:
            self._lacking_in_memory.add(needs)
