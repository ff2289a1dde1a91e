"""A client of a durable store, which adds, steers and inspects, and runs nothing."""

import contextlib
import functools
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, Self, TypeVar

from actors._api.commands import Commands
from actors._api.sync_wrappers import BlockingCommands, Call
from actors._gateway.commit import Commit, Refused
from actors._gateway.gateway import StoreGateway
from actors._gateway.intake import Intake
from actors._model.reports import RunRecord
from actors._model.transaction import Change, NodeView
from actors.stores._contract import Lacking, Store
from actors.stores._urls import store_for, store_on

if TYPE_CHECKING:
    import sqlite3

    import psycopg

T = TypeVar("T")

WAIT_POLL = 0.1


def connect(
    url: "str | Store | sqlite3.Connection | psycopg.Connection[Any]", *, create: bool = True
) -> "Client":
    """A client of the store at `url`. It connects on first use, and is safe in threads and forks.

    Given a sqlite3 or psycopg connection instead, its changes join that connection's transaction.
    With `create=False`, a store that does not exist yet is an error.
    """
    store = store_on(url) or store_for(url, create=create)
    if not store.durable:
        raise ValueError("connect needs a durable store")
    return Client(store)


class Client(BlockingCommands):
    """Made by `connect`. It imports no task that is given by name together with a schedule."""

    _async: "_Direct"

    def __init__(self, store: Store) -> None:
        self._async = _Direct(store)

    def __repr__(self) -> str:
        return f"<Client of {self._async.store!r}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Let go of the connections. Using the client again opens new ones."""
        self._async.opened = False
        self._async.store.close()

    def _call(self, call: Call[T]) -> T:
        # The methods are written once, as async ones. Here none of them ever has to wait.
        try:
            call().send(None)
        except StopIteration as done:
            return done.value  # type: ignore[no-any-return]
        raise AssertionError("a client's method has tried to wait")


class _Direct(Commands):
    """Goes to the store in the caller's own thread."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.opened = False
        self._gateway = StoreGateway(store, store.now)
        self._intake = Intake(self._gateway.packing, imports=False)

    async def _change(self, change: Change) -> Any:
        commit = Commit(self._gateway, [change], NodeView(self._gateway.packing))
        await self._read(functools.partial(commit.run, wait_for_rows=True))
        if isinstance(result := commit.results[0], Refused):
            raise result.error
        return result

    async def _read(self, query: Callable[[], T], *, scans: bool = False) -> T:
        if not self.opened:  # two threads may both get here, as two processes may
            self.store.open()
            self.opened = True
        return query()

    def _watching(self, task_id: str, timeout: float | None) -> AbstractContextManager["_Polling"]:
        return contextlib.nullcontext(_Polling(timeout))

    def _lacking(self) -> Lacking:
        """The code that every live node has failed to import."""
        now = self.store.now()
        lacks = [set(member.lacks) for member in self.store.members() if member.expires_at > now]
        return Lacking(frozenset(set.intersection(*lacks) if lacks else ()))


class _Polling:
    record: RunRecord | None = None

    def __init__(self, timeout: float | None) -> None:
        self._deadline = None if timeout is None else time.monotonic() + timeout

    async def changed(self, seen: object) -> None:
        if self._deadline is not None and time.monotonic() >= self._deadline:
            raise TimeoutError
        time.sleep(WAIT_POLL)
