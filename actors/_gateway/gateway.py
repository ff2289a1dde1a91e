"""A store as this process uses it: rules applied in transactions, and rows with their code."""

from collections.abc import Callable, Collection, Container
from datetime import datetime
from typing import TypeVar

from actors._codec.packing import DurablePacking, MemoryPacking
from actors._gateway.local_code import LocalCode
from actors._gateway.user_calls import Requests, UserCalls
from actors._model.row import Row
from actors._tasks.packing import Packing
from actors.stores._contract import Lacking, Store

T = TypeVar("T")

READ_WAIT = 2
"""Seconds for which a query waits for an import, before it shows the task as `missing`."""


class StoreGateway:
    """A node's has `calls`, and `on_recovery` for its `LocalCode`. A client imports no task."""

    def __init__(
        self,
        store: Store,
        now: Callable[[], datetime],
        calls: UserCalls | None = None,
        on_recovery: Callable[[], object] = lambda: None,
    ) -> None:
        self.store = store
        self.now = now
        self.packing: Packing = DurablePacking() if store.durable else MemoryPacking()
        self.code = LocalCode(self.packing, on_recovery, by_lane=store._built_in)
        self.calls = calls
        self._imports = calls is not None and store.durable  # rows in memory keep their code

    def get(self, ids: Collection[str], wait: float = READ_WAIT) -> dict[str, Row]:
        rows = self.read(lambda: list(self.store.get(ids).values()), wait) if ids else []
        return {row.id: row for row in rows}

    def scan(self, read: Callable[[], list[Row]]) -> list[Row]:
        """Rows from a query that depends on what is lacking, which its own rows may add to."""
        while True:
            lacking, rows = self.code.lacking, self.read(read)
            if self.code.lacking is lacking:
                return rows

    def read(self, read: Callable[[], list[Row]], wait: float = READ_WAIT) -> list[Row]:
        def work(requests: Requests) -> list[Row]:
            self.attach(rows := read(), requests)
            return rows

        return self.calls.run(work, wait) if self.calls and self._imports else read()

    def attach(
        self, rows: Collection[Row], requests: Requests, pulled: Container[str] | None = None
    ) -> Lacking:
        if self._imports:
            self.code.attach(rows, requests, pulled)
        return self.code.lacking
