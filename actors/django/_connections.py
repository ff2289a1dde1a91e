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
    """Have Django's pools test each connection that they give out, as those kept are tested."""
    for alias, database in connections.settings.items():
        if database["OPTIONS"].get("pool") and connections[alias].vendor == "postgresql":
            pool = connections[alias].pool
            # It is the pool's option `check`, which Django passes on only since 6.1.
            check = getattr(pool, "_check", None) or pool.check_connection
            pool._check = functools.partial(_check_all_if_dead, pool, check)


def _check_all_if_dead(pool: Any, check: Callable[[Any], None], connection: Any) -> None:
    try:
        check(connection)
    except Exception:
        pool.check()  # or it sleeps after each dead one, twice as long each time, and gives up
        raise


@contextlib.contextmanager
def _as_under_wsgi() -> Iterator[None]:
    reset_queries()
    close_old_connections()
    for connection in connections.all(initialized_only=True):
        # Whatever CONN_HEALTH_CHECKS says: nobody is there to reload a run that fails.
        if connection.connection is not None and not connection.is_usable():
            _close([connection])
    try:
        yield
    finally:
        with contextlib.suppress(Error):  # it must not fail a run whose work is done
            close_old_connections()
        _this_thread.kept.connections[:] = connections.all(initialized_only=True)


@contextlib.asynccontextmanager
async def _as_under_asgi() -> AsyncIterator[None]:
    """The run's queries get a thread of their own, so its connections end with it."""
    async with ThreadSensitiveContext():
        try:
            yield
        finally:
            await sync_to_async(lambda: _close(connections.all(initialized_only=True)))()


class _Kept:
    """A thread's connections, closed when it ends. Django would leave them to the collector."""

    def __init__(self) -> None:
        self.connections: list[Any] = []
        weakref.finalize(self, _close, self.connections).atexit = False


class _PerThread(threading.local):
    def __init__(self) -> None:
        self.kept = _Kept()


def _close(some: list[Any]) -> None:
    for connection in some:
        with contextlib.suppress(Error):
            connection.close()


_this_thread = _PerThread()
