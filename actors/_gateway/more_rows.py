"""Rows that the rules turn out to need once a transaction is under way."""

from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from datetime import datetime
from typing import Any

from actors._model.parking import ParkedQuery
from actors._model.row import Row
from actors.stores._contract import Found, Store, Wanted


class Abort(BaseException):
    """Carries an error past the rules, which would take it for a fault of one change."""

    def __init__(self, error: Exception) -> None:
        self.error = error


class MoreWanted(Exception):
    """The update is to be made again, with more rows."""


class UpdateRetries:
    """A user's own store cannot be read inside its update, so that is retried with more rows.

    This is what one try leaves for the next.
    """

    def __init__(self, wanted: Wanted) -> None:
        self.wanted = wanted
        self.parked: dict[str, tuple[ParkedQuery, Sequence[str]]] = {}
        self.queries: Mapping[str, ParkedQuery] = {}
        self.drawn: dict[Hashable, Any] = {}

    def add(self, ids: Collection[str]) -> None:
        self.wanted = Wanted({*self.wanted.ids, *ids}, self.wanted.selections, self.wanted.wait)

    def look_up_parked(self, store: Store) -> None:
        """Call it between two tries."""
        if self.queries:
            found = store._find_parked(self.queries)
            self.parked |= {queue: (query, found[queue]) for queue, query in self.queries.items()}
            self.add([task_id for ids in found.values() for task_id in ids])
            self.queries = {}


class MoreRows:
    """The `RowSource` of one call to `decide`."""

    def __init__(
        self,
        found: Found,
        retries: UpdateRetries,
        attach: Callable[[Collection[Row]], object],
        now: Callable[[], datetime],
    ) -> None:
        self._store = found._more
        self._retries = retries
        self._attach = attach
        self._now = now
        self.asked = set(retries.wanted.ids)
        self.busy = set(found.busy)

    def load(self, ids: Collection[str]) -> datetime:
        try:
            if self._store is None:
                self._retries.add(ids)
                raise MoreWanted
            rows, busy = self._store.lock(ids)
            self._attach(rows)
        except Exception as error:
            raise Abort(error) from None
        self.asked.update(ids)
        self.busy.update(busy)
        return self._now()

    def parked(self, queues: Mapping[str, ParkedQuery]) -> Mapping[str, Sequence[str]]:
        try:
            if self._store is not None:
                return self._store.parked(queues)
            known = self._retries.parked
            if any(queue not in known or known[queue][0] != queues[queue] for queue in queues):
                self._retries.queries = queues
                raise MoreWanted
        except Exception as error:
            raise Abort(error) from None
        return {queue: known[queue][1] for queue in queues}
