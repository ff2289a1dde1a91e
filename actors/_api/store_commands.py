"""The base of both clients: it applies commands straight to a durable store, with no node."""

import contextlib
import functools
from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import AbstractContextManager
from contextvars import ContextVar
from datetime import datetime
from typing import Any, TypeVar

from actors import _values as values
from actors._api.commands import Commands
from actors._api.waiting import Watch
from actors._api.watcher import PollingWatch, Watcher
from actors._gateway.commit import Commit, Refused
from actors._gateway.gateway import StoreGateway
from actors._gateway.intake import Intake
from actors._model.transaction import Change, NodeView
from actors.stores._borrowed.callers import Caller, recognise
from actors.stores._contract import Lacking, Store
from actors.stores._urls import store_for, store_on

T = TypeVar("T")

simulated_now: ContextVar[Callable[[], datetime]] = ContextVar("simulated_now")
"""Set by `testing.run_due`, so that every client that its tasks use goes by its time."""

_CONNECTIONS = {
    "connect": (
        "a connection of sqlite3, psycopg or PyMySQL, or a Session or Connection of SQLAlchemy"
    ),
    "connect_async": (
        "a connection of asyncpg, psycopg or aiosqlite, "
        "or an AsyncSession or AsyncConnection of SQLAlchemy"
    ),
}


class StoreCommands(Commands, ABC):
    """A subclass says in which thread the store is called, and how its caller sleeps."""

    def __init__(self, store: Store, caller: Caller | None = None) -> None:
        self._store = store
        self._caller = caller
        self._gateway = StoreGateway(store, lambda: simulated_now.get(store.now)())
        self._intake = Intake(self._gateway.packing, imports=False)
        self._opening = _Opening(store)
        self._watcher = Watcher(store, self._opening.open)

    @abstractmethod
    async def _run(self, work: Callable[[], T]) -> T: ...

    @abstractmethod
    async def _sleep(self, wakeup: Future[None], seconds: float | None) -> bool: ...

    async def _change(self, change: Change) -> Any:
        commit = Commit(self._gateway, [change], NodeView(self._gateway.packing))

        def write() -> None:
            commit.run(wait_for_rows=True)
            # A store tells only of others' changes.
            self._watcher.wake(None if change.selection() else change.ids())

        await self._read(write)
        if isinstance(result := commit.results[0], Refused):
            raise result.error
        return result

    async def _read(self, query: Callable[[], T], *, scans: bool = False) -> T:
        def work() -> T:
            self._opening.open()
            return query()

        return await self._run(work)

    def _watching(self, task_id: str, timeout: float | None) -> AbstractContextManager[Watch]:
        if self._caller is None:
            return self._watcher.watching(task_id, self._sleep, timeout)
        store = self._store
        why_frozen = functools.partial(self._read, lambda: store._why_frozen(task_id))
        return contextlib.nullcontext(
            PollingWatch(self._sleep, timeout, store._watch_poll, why_frozen)
        )

    def _lacking(self) -> Lacking:
        """The code that every live node has failed to import."""
        now, members = self._store.now(), self._store.members()
        lacks = [set(member.lacks) for member in members if member.expires_at > now]
        return Lacking(frozenset(set.intersection(*lacks) if lacks else ()))

    def _close(self) -> None:
        self._watcher.stop()
        self._opening.close()


class _Opening:
    """Opens a store on first use. Two threads may both do that, as two processes may."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._closings = 0
        self._opened_after: int | None = None  # so that an open which a close overtakes is redone

    def open(self) -> None:
        if self._opened_after != (closings := self._closings):
            self._store.open()
            self._opened_after = closings

    def close(self) -> None:
        self._store.close()
        self._closings += 1


def resolve(
    target: object, *, awaited: bool, create: bool, notify: bool
) -> tuple[Store, Caller | None]:
    """The store that `connect` or `connect_async` is asked for, and whose connection it is on."""
    function, other = ("connect_async", "connect") if awaited else ("connect", "connect_async")
    kind = f"{type(target).__module__.partition('.')[0]}.{type(target).__name__}"
    values.flag(notify, "notify")
    if caller := recognise(target):
        if caller.awaited != awaited:
            raise TypeError(
                f"this {kind} is {'async' if caller.awaited else 'synchronous'}: "
                f"pass it to actors.{other}, not to actors.{function}"
            )
        return store_on(caller, create=create, notify=notify), caller
    if target is None:
        raise TypeError(
            f"{function} needs a store's URL or a connection, but was given None. Is a setting "
            "missing, or the connection not yet open? Tasks in memory have no client: "
            "use their scheduler's own methods"
        )
    if not isinstance(target, str | Store):
        raise TypeError(
            f"{function} takes a URL such as 'sqlite:///jobs.db', a Store, "
            f"{_CONNECTIONS[function]}; not a {kind.removeprefix('builtins.')}"
        )
    if not notify:
        raise ValueError("notify=False is for a connection of your own, not for a URL or a Store")
    if not (store := store_for(target, create=create)).durable:
        raise ValueError(f"{function} needs a durable store")
    return store, None
