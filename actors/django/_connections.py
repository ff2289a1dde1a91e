"""The middleware that treats database connections between runs as between requests."""

import contextlib
import functools
import threading
import weakref
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any, cast

from asgiref.sync import ThreadSensitiveContext, sync_to_async
from django.db import Error, close_old_connections, connections, reset_queries

from actors._loops.bridge import Loop
from actors._run.attempt import Attempt
from actors._run.host import ThreadMiddleware
from actors._tasks.context import Context
from actors._tasks.current import activity


class FreshConnections(ThreadMiddleware):
    def __call__(self, ctx: Context) -> Any:
        attempt = cast(Attempt, activity.get())
        definition = attempt.run.definition
        if definition.runs_outside:
            return contextlib.nullcontext()
        if not definition.code.is_async:
            return _as_under_wsgi()
        on_asyncio = attempt.host.executor.loop is Loop.ASYNCIO
        return _as_under_asgi() if on_asyncio else contextlib.nullcontext()

    def in_new_thread(self, function: Callable[[], Any]) -> Callable[[], Any]:
        return _as_under_wsgi()(function)


def check_pooled_connections() -> None:
    """Have Django's pools test each connection that they hand out, as we test unpooled ones."""
    for alias, database in connections.settings.items():
        if database["OPTIONS"].get("pool") and connections[alias].vendor == "postgresql":
            pool = connections[alias].pool
            # This sets the pool's option `check`, which Django passes on only since 6.1.
            check = getattr(pool, "_check", None) or pool.check_connection
            pool._check = functools.partial(_check_all_if_dead, pool, check)


def _check_all_if_dead(pool: Any, check: Callable[[Any], None], connection: Any) -> None:
    try:
        check(connection)
    except Exception:
        # Drop all dead connections at once. Otherwise the pool sleeps after each one, twice as long
        # each time, and finally gives up.
        pool.check()
        raise


@contextlib.contextmanager
def _as_under_wsgi() -> Iterator[None]:
    reset_queries()
    close_old_connections()
    for connection in connections.all(initialized_only=True):
        # The check ignores CONN_HEALTH_CHECKS: a user can reload a failed page, but not a failed
        # run.
        if connection.connection is not None and not connection.is_usable():
            _close([connection])
    try:
        yield
    finally:
        # An error in closing must not fail a run whose work is done.
        with contextlib.suppress(Error):
            close_old_connections()
        _this_thread.kept.connections[:] = connections.all(initialized_only=True)


@contextlib.asynccontextmanager
async def _as_under_asgi() -> AsyncIterator[None]:
    """Give the run's queries a thread of their own, and close its connections at the end."""
    async with ThreadSensitiveContext():
        try:
            yield
        finally:
            await sync_to_async(lambda: _close(connections.all(initialized_only=True)))()


class _ThreadConnections:
    """Closes a thread's connections when it ends. Django leaves them to the garbage collector."""

    def __init__(self) -> None:
        self.connections: list[Any] = []
        weakref.finalize(self, _close, self.connections).atexit = False


class _PerThread(threading.local):
    def __init__(self) -> None:
        self.kept = _ThreadConnections()


def _close(open_connections: list[Any]) -> None:
    for connection in open_connections:
        with contextlib.suppress(Error):
            connection.close()


_this_thread = _PerThread()
