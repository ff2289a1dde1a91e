"""The client whose methods are awaited, on trio or on asyncio."""

import contextvars
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, ThreadPoolExecutor
from datetime import datetime
from typing import Any, Protocol, Self, TypeVar

from actors._api.client import StoreClient, resolve
from actors._db.callers.recognising import Caller
from actors._db.database import Database
from actors._engine.carry import Carry, Variables
from actors._forks import reset_after_fork
from actors._loops.either_loop import running_loop, until_done

T = TypeVar("T")

MAX_CALLS = 8
"""How many calls reach the store at once, each with a thread and a connection.

A caller that is waiting for a job holds neither.
"""


class AsyncConnection(Protocol):
    """An async driver's connection, or SQLAlchemy's async session or connection."""

    def execute(self, *args: Any, **kwargs: Any) -> Awaitable[Any]: ...


def connect_async(
    target: str | AsyncConnection,
    *,
    create: bool = True,
    notify: bool = True,
    carry: Variables = (),
) -> "AsyncClient":
    """Return an async client of the store at a URL, for either loop. It connects on first use.

    Instead of a URL, pass a connection of asyncpg, psycopg or aiosqlite, or an `AsyncSession` or
    `AsyncConnection` of SQLAlchemy, and the client's changes join its transaction. The options are
    those of `connect`.
    """
    return AsyncClient(*resolve(target, awaited=True, create=create, notify=notify), Carry(carry))


class AsyncClient(StoreClient):
    """Adds, steers and inspects tasks, but runs none. `connect_async` makes one.

    A client belongs to no loop, and is safe across threads and forks. A call that is cancelled may
    still take effect, but it leaves the caller's transaction usable.
    """

    def __init__(self, database: Database, caller: Caller | None, carry: Carry) -> None:
        super().__init__(database, caller, carry)
        self._renew_threads()
        reset_after_fork(self, AsyncClient._renew_threads)

    def __repr__(self) -> str:
        return f"<AsyncClient of {self._database!r}>"

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def aclose(self) -> None:
        """Wait for the calls under way, and release the threads and connections.

        Using the client again opens new ones. A connection that the caller passed in stays open.
        """
        if self._caller is not None:
            return
        threads = self._threads
        self._renew_threads()

        def close() -> None:
            threads.shutdown()
            self._close()

        closer = ThreadPoolExecutor(1, "actors client")
        closed = closer.submit(close)
        try:
            await until_done(closed)
        finally:  # If this call is cancelled, the closing goes on in its thread.
            closer.shutdown(wait=closed.done())
        closed.result()

    def now(self) -> datetime:
        """The time by the store's clock."""
        return self._store.now()

    def _renew_threads(self) -> None:
        # The executor starts no thread before it is needed.
        self._threads = ThreadPoolExecutor(MAX_CALLS, "actors client")

    async def _run(self, work: Callable[[], T]) -> T:
        if self._caller is not None:
            return await _relayed(self._caller, work)
        outcome = self._threads.submit(contextvars.copy_context().run, work)
        try:
            await until_done(outcome)
        finally:
            outcome.cancel()  # This has no effect once the call has begun.
        return outcome.result()

    async def _sleep(self, wakeup: Future[None], seconds: float | None) -> bool:
        return await until_done(wakeup, seconds)


async def _relayed(caller: Caller, work: Callable[[], T]) -> T:
    if running_loop() != "asyncio":
        raise RuntimeError(
            "this connection's driver runs on asyncio only. On trio, give connect_async a URL, or "
            "use actors.connect with a synchronous connection in a thread"
        )
    from actors._db.callers.relay import Relay

    return await Relay(caller.in_scope()).run(work)
