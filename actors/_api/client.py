"""Clients, which add, steer and inspect tasks directly in a durable store, and run none."""

import contextlib
import functools
from collections.abc import Callable, Collection
from concurrent.futures import Future, wait
from contextlib import AbstractContextManager
from contextvars import ContextVar
from datetime import datetime
from typing import Any, Protocol, Self, TypeVar

from actors import _values as values
from actors._api.blocking import AsyncCall, BlockingCommands
from actors._api.commands import Commands
from actors._api.waiting import Watch
from actors._api.watcher import PollingWatch, Watcher
from actors._db.callers.connector import Connector
from actors._db.callers.recognising import Caller, recognise
from actors._db.database import Database
from actors._db.session import Outdated, Session
from actors._db.urls import database_at, database_on
from actors._engine import nodes
from actors._engine.carry import Carry, Variables
from actors._engine.intake import Intake
from actors._engine.store import Store
from actors._engine.transaction import Change, NodeView
from actors._engine.turn import Refused, Turn

T = TypeVar("T")

simulated_now: ContextVar[Callable[[], datetime]] = ContextVar("simulated_now")
"""Set by `testing.run_due`, so that the clients which its tasks use follow its time."""

_CONNECTIONS = {
    "connect": (
        "a connection of sqlite3, psycopg or PyMySQL, or a Session or Connection of SQLAlchemy"
    ),
    "connect_async": (
        "a connection of asyncpg, psycopg or aiosqlite, "
        "or an AsyncSession or AsyncConnection of SQLAlchemy"
    ),
}


class Connection(Protocol):
    """A driver's connection, or SQLAlchemy's session or connection."""

    def commit(self) -> None: ...


def connect(
    url: str | Connection, *, create: bool = True, notify: bool = True, carry: Variables = ()
) -> "Client":
    """Return a client of the store at `url`. It connects on first use.

    Instead of a URL, pass a connection of sqlite3, psycopg or PyMySQL, or a `Session` or
    `Connection` of SQLAlchemy, and the client's changes join its transaction. Pass `notify=False`
    if you end that transaction with `PREPARE TRANSACTION`.

    With `create=False`, a store that does not exist yet is an error. The values of the context
    variables in `carry` are stored with each task that is added, and restored in its runs.
    """
    return Client(*resolve(url, awaited=False, create=create, notify=notify), Carry(carry))


class Client(BlockingCommands):
    """Adds, steers and inspects tasks, but runs none. `connect` makes one.

    A client is safe across threads and forks. A task that is given by its import name, together
    with a schedule, is not imported.
    """

    _async: "StoreClient"

    def __init__(self, database: Database, caller: Caller | None, carry: Carry) -> None:
        self._async = StoreClient(database, caller, carry)

    def __repr__(self) -> str:
        return f"<Client of {self._async._database!r}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Release the connections. Using the client again opens new ones."""
        self._async._close()

    def _call(self, call: AsyncCall[T]) -> T:
        return without_waiting(call)


def without_waiting(call: AsyncCall[T]) -> T:
    """Run an async method of a `StoreClient`, which blocks but never suspends, without a loop."""
    try:
        call().send(None)
    except StopIteration as done:
        return done.value  # type: ignore[no-any-return]
    raise AssertionError("a client's method has tried to wait")


class StoreClient(Commands):
    """Applies commands directly to the database, with no node.

    It blocks the calling thread. A subclass can do the work elsewhere by overriding `_run` and
    `_sleep`.
    """

    def __init__(self, database: Database, caller: Caller | None, carry: Carry) -> None:
        self._database = database
        self._caller = caller
        self._store = Store(database, lambda: simulated_now.get(database.now)())
        self._intake = Intake(self._store.packing, carry, imports=False)
        self._opening = _Opening(database)
        self._watcher = Watcher(database, self._opening.open)

    async def _run(self, work: Callable[[], T]) -> T:
        return work()

    async def _sleep(self, wakeup: Future[None], seconds: float | None) -> bool:
        return bool(wait([wakeup], seconds).done)

    async def _change(self, change: Change) -> Any:
        turn = Turn(self._store, NodeView(), [change])

        def write() -> None:
            self._opened(turn.run)
            # The database announces only the changes of other connections.
            self._watcher.wake(turn.tx.settled)

        await self._run(write)
        if isinstance(result := turn.results[0], Refused):
            raise result.error
        return result

    async def _read(self, query: Callable[[Session], T]) -> T:
        return await self._run(lambda: self._opened(lambda: self._database.read(query)))

    def _opened(self, work: Callable[[], T]) -> T:
        """Do the work, after opening the store and upgrading it if need be."""
        try:
            self._opening.open()
            return work()
        except Outdated:
            from actors._upgrade.upgrading import upgrade  # Few processes ever need it.

            upgrade(self._database)
        self._opening.open()
        return work()

    def _watching(self, task_id: str, timeout: float | None) -> AbstractContextManager[Watch]:
        if self._caller is None:
            return self._watcher.watching(task_id, self._sleep, timeout)
        database = self._database
        why_frozen = functools.partial(self._run, lambda: database.why_frozen(task_id))
        return contextlib.nullcontext(
            PollingWatch(self._sleep, timeout, database.watch_poll, why_frozen)
        )

    def _lacking(self, session: Session) -> Collection[str]:
        """The code that every live node has failed to import."""
        lacks = [set(nodes.texts_in(each.lacks)) for each in self._live_nodes(session)]
        return set.intersection(*lacks) if lacks else ()

    def _close(self) -> None:
        self._watcher.stop()
        self._opening.close()


class _Opening:
    """Opens a store on first use. Two threads may both do that, as two processes may."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._closings = 0
        # The count of closings at the last open. An open that raced with a close is repeated.
        self._opened_after: int | None = None

    def open(self) -> None:
        if self._opened_after != (closings := self._closings):
            self._database.open()
            self._opened_after = closings

    def close(self) -> None:
        self._database.close()
        self._closings += 1


def resolve(
    target: object, *, awaited: bool, create: bool, notify: bool
) -> tuple[Database, Caller | None]:
    """Return the database that `target` names, and the caller's connection if it is one."""
    function, other = ("connect_async", "connect") if awaited else ("connect", "connect_async")
    kind = f"{type(target).__module__.partition('.')[0]}.{type(target).__name__}"
    values.flag(notify, "notify")
    if caller := recognise(target):
        if caller.awaited != awaited:
            raise TypeError(
                f"this {kind} is {'async' if caller.awaited else 'synchronous'}: "
                f"pass it to actors.{other}, not to actors.{function}"
            )
        return database_on(caller, create=create, notify=notify), caller
    if target is None:
        raise TypeError(
            f"{function} needs a store's URL or a connection, but was given None. Is a setting "
            "missing, or the connection not yet open? Tasks in memory have no client: "
            "use their scheduler's own methods"
        )
    if not isinstance(target, str | Connector):
        raise TypeError(
            f"{function} takes a URL such as 'sqlite:///jobs.db', "
            f"{_CONNECTIONS[function]}; not a {kind.removeprefix('builtins.')}"
        )
    if not notify:
        raise ValueError("notify=False is for a connection of your own, not for a URL")
    return database_at(target, create=create), None
