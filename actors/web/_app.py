"""The ASGI application and its routes. It has no task of its own, and so needs no lifespan."""

import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from typing import Literal

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp

from actors import AsyncClient, Event, Scheduler
from actors._own_token import handed_over, new_token
from actors.web._access import Access, Authorize
from actors.web._change_routes import ChangeRoutes
from actors.web._feed import Feed
from actors.web._files import serve_file
from actors.web._guard import Guard
from actors.web._http import STATUSES, error_response
from actors.web._metrics import Metrics
from actors.web._overview import Overview
from actors.web._queries import SharedQueries
from actors.web._system_routes import SystemRoutes
from actors.web._task_routes import TaskRoutes

Handler = Callable[[Request], Awaitable[Response]]


def create_app(
    source: str | AsyncClient | Scheduler,
    token: str | None = None,
    authorize: Authorize | None = None,
    editable: bool = False,
) -> ASGIApp:
    """Return the dashboard as an ASGI application, for either loop and any path prefix.

    `source` is a store's URL, a client or a scheduler. `authorize(request)`, plain or async,
    returns "admin", "read" or `None`. Tasks can be edited and added only if `editable` is true.
    """
    access = Access(token, None, authorize, editable=editable)
    if access.is_open:
        raise ValueError(
            "create_app needs token=... or authorize=..., or anyone who reaches your application "
            "could steer its tasks"
        )
    return _assemble(SharedQueries(source), access, Metrics())[0]


@contextlib.asynccontextmanager
async def open_app(
    scheduler: Scheduler, *, token: str | Literal[False] | None = None
) -> AsyncIterator[ASGIApp]:
    """Like `create_app`, but the application lasts only as long as the block.

    A token is made if none is given. With `token=False`, none is asked for and only clients on
    loopback are served.
    """
    with contextlib.ExitStack() as exits:
        if token is None:
            exits.enter_context(handed_over(token := new_token(), "<its address>"))
        yield exits.enter_context(opened(scheduler, Access(token)))


@contextlib.contextmanager
def opened(
    scheduler: Scheduler, access: Access, metrics: Metrics | None = None
) -> Iterator[ASGIApp]:
    app, close = _assemble(SharedQueries(scheduler), access, metrics or Metrics())
    try:
        yield app
    finally:
        close()


def _assemble(
    queries: SharedQueries, access: Access, metrics: Metrics
) -> tuple[ASGIApp, Callable[[], None]]:
    """Return the application, and a function that ends its event streams and its metrics."""
    feed = Feed(queries)

    def on_event(event: Event) -> None:
        metrics.count(event)
        feed.publish(event)

    def close() -> None:
        stop_listening()
        feed.close()

    stop_listening = queries.listen(on_event)
    app = Starlette(
        routes=_routes(queries, access, feed, metrics),
        middleware=[Middleware(Guard, access.is_open)],
        exception_handlers=dict.fromkeys([HTTPException, *STATUSES], error_response),
    )
    app.router.redirect_slashes = False
    return app, close


def _routes(queries: SharedQueries, access: Access, feed: Feed, metrics: Metrics) -> list[Route]:
    def guarded(method: str, path: str, handler: Handler, *, only_reads: bool = False) -> Route:
        async def endpoint(request: Request) -> Response:
            request.state.actors_visitor = visitor = await access.admit(request)
            if visitor.role != "admin" and not (only_reads or method == "GET"):
                raise HTTPException(403, "you may look, but not change anything")
            return await handler(request)

        return Route(path, endpoint, methods=[method])

    overview = Overview(queries)
    system = SystemRoutes(queries, overview, feed, metrics, access.editable)
    tasks = TaskRoutes(queries)
    changes = ChangeRoutes(queries, access, overview, feed)
    return [
        Route("/", serve_file),
        Route("/static/{name:path}", serve_file),
        Route("/healthz", system.health),
        guarded("GET", "/metrics", system.metrics),
        guarded("GET", "/api/actors", tasks.actors),
        guarded("POST", "/api/cancel-all", changes.cancel_all),
        guarded("GET", "/api/errors", tasks.errors),
        guarded("GET", "/api/events", system.events),
        guarded("GET", "/api/groups", system.groups),
        guarded("POST", "/api/groups/{name:path}/{action}", changes.group),
        guarded("GET", "/api/limits", system.limits),
        guarded("GET", "/api/nodes", system.nodes),
        guarded("GET", "/api/overview", system.overview),
        guarded("GET", "/api/queues", system.queues),
        guarded("POST", "/api/retry-now", changes.retry_failing),
        guarded("POST", "/api/retry-all", changes.retry_all),
        guarded("GET", "/api/runs", tasks.runs),
        guarded("POST", "/api/schedule-preview", changes.preview, only_reads=True),
        guarded("GET", "/api/stats", tasks.stats),
        guarded("GET", "/api/status", system.status),
        guarded("GET", "/api/tasks", tasks.tasks),
        guarded("POST", "/api/tasks", changes.add),
        guarded("GET", "/api/tasks/{name:path}", tasks.task),
        guarded("PATCH", "/api/tasks/{name:path}", changes.edit),
        guarded("DELETE", "/api/tasks/{name:path}", changes.remove),
        guarded("POST", "/api/tasks/{name:path}/{action}", changes.task),
        guarded("GET", "/api/tree", system.tree),
    ]
