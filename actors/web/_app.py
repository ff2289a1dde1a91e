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
from actors.web._changes import Changes
from actors.web._console import Console
from actors.web._editing import Editing
from actors.web._errors import STATUSES, explain
from actors.web._feed import Feed
from actors.web._files import serve_file
from actors.web._guard import Guard
from actors.web._metrics import Metrics
from actors.web._overview import Overview
from actors.web._steering import Steering
from actors.web._system_routes import SystemRoutes
from actors.web._task_routes import TaskRoutes

Answer = Callable[[Request], Awaitable[Response]]


def create_app(
    source: str | AsyncClient | Scheduler,
    token: str | None = None,
    authorize: Authorize | None = None,
    editable: bool = False,
) -> ASGIApp:
    """The dashboard as an ASGI application, for either loop and any path prefix.

    `source` is a store's URL, a client or a scheduler. `authorize(request)`, plain or async,
    returns "admin", "read" or `None`. Tasks can be edited and added only if it is `editable`.
    """
    access = Access(token, None, authorize, editable=editable)
    if access.is_open:
        raise ValueError(
            "create_app needs token=... or authorize=..., or anyone who reaches your application "
            "could steer its tasks"
        )
    return _assemble(Console(source), access, Metrics())[0]


@contextlib.asynccontextmanager
async def open_app(
    scheduler: Scheduler, *, token: str | Literal[False] | None = None
) -> AsyncIterator[ASGIApp]:
    """Like `create_app`, for as long as the block lasts.

    It makes a `token` if it is given none. With `False` it asks for none, and serves loopback.
    """
    with contextlib.ExitStack() as exits:
        if token is None:
            exits.enter_context(handed_over(token := new_token(), "<its address>"))
        yield exits.enter_context(opened(scheduler, Access(token)))


@contextlib.contextmanager
def opened(
    scheduler: Scheduler, access: Access, metrics: Metrics | None = None
) -> Iterator[ASGIApp]:
    app, close = _assemble(Console(scheduler), access, metrics or Metrics())
    try:
        yield app
    finally:
        close()


def _assemble(
    console: Console, access: Access, metrics: Metrics
) -> tuple[ASGIApp, Callable[[], None]]:
    """The application, and the call that ends its streams and its counting."""
    feed = Feed(console)

    def hear(event: Event) -> None:
        metrics.count(event)
        feed.publish(event)

    def close() -> None:
        stop_listening()
        feed.close()

    stop_listening = console.listen(hear)
    app = Starlette(
        routes=_routes(console, access, feed, metrics),
        middleware=[Middleware(Guard, access.is_open)],
        exception_handlers=dict.fromkeys([HTTPException, *STATUSES], explain),
    )
    app.router.redirect_slashes = False
    return app, close


def _routes(console: Console, access: Access, feed: Feed, metrics: Metrics) -> list[Route]:
    def private(method: str, path: str, answer: Answer, *, looks: bool = False) -> Route:
        async def endpoint(request: Request) -> Response:
            request.state.actors_visitor = visitor = await access.admit(request)
            if visitor.role != "admin" and not (looks or method == "GET"):
                raise HTTPException(403, "you may look, but not change anything")
            return await answer(request)

        return Route(path, endpoint, methods=[method])

    overview = Overview(console)
    changes = Changes(overview, feed)
    system = SystemRoutes(console, overview, feed, metrics, access.editable)
    tasks = TaskRoutes(console)
    steering, editing = Steering(console, access, changes), Editing(console, access, changes)
    return [
        Route("/", serve_file),
        Route("/static/{name:path}", serve_file),
        Route("/healthz", system.health),
        private("GET", "/metrics", system.metrics),
        private("GET", "/api/actors", tasks.actors),
        private("POST", "/api/cancel-all", steering.cancel_all),
        private("GET", "/api/errors", tasks.errors),
        private("GET", "/api/events", system.events),
        private("GET", "/api/groups", system.groups),
        private("POST", "/api/groups/{name:path}/{action}", steering.group),
        private("GET", "/api/limits", system.limits),
        private("GET", "/api/nodes", system.nodes),
        private("GET", "/api/overview", system.overview),
        private("GET", "/api/queues", system.queues),
        private("POST", "/api/retry-now", steering.retry_failing),
        private("POST", "/api/retry-all", steering.retry_all),
        private("GET", "/api/runs", tasks.runs),
        private("POST", "/api/schedule-preview", editing.preview, looks=True),
        private("GET", "/api/stats", tasks.stats),
        private("GET", "/api/status", system.status),
        private("GET", "/api/tasks", tasks.tasks),
        private("POST", "/api/tasks", editing.add),
        private("GET", "/api/tasks/{name:path}", tasks.task),
        private("PATCH", "/api/tasks/{name:path}", editing.edit),
        private("DELETE", "/api/tasks/{name:path}", steering.remove),
        private("POST", "/api/tasks/{name:path}/{action}", steering.task),
        private("GET", "/api/tree", system.tree),
    ]
