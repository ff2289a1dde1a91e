"""The view that lets staff in, and hands their requests to the dashboard's ASGI application."""

import functools
from collections.abc import MutableMapping
from typing import Any, Literal

from asgiref.sync import async_to_sync
from django.conf import settings
from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.views import redirect_to_login
from django.core.exceptions import PermissionDenied
from django.db import connections, transaction
from django.http import HttpHeaders, HttpRequest, HttpResponse, JsonResponse
from django.middleware.csrf import get_token
from django.views.decorators.csrf import csrf_protect

from actors import AsyncClient
from actors.django._client import async_client
from actors.django._links import url_of
from actors.django._settings import LABEL
from actors.web import create_app

Role = Literal["admin", "read"]
Message = MutableMapping[str, Any]


def _serve(request: HttpRequest, route: str = "") -> HttpResponse:
    if (role := _role(request.user)) is None:
        return _refusal(request, route)
    if route == "api/events":
        # A stream would hold a worker for each open page. This answer makes the page poll.
        return HttpResponse(status=204, headers={"Cache-Control": "no-store"})
    response = _forward(request, route, role)
    if not route.startswith("static/"):
        # The page cannot read a token that is in the session, or in an HttpOnly cookie.
        response["X-CSRF-Header"] = HttpHeaders.parse_header_name(settings.CSRF_HEADER_NAME)
        response["X-CSRF-Token"] = get_token(request)
    return response


# The view asks for the sign-in itself, since LoginRequiredMiddleware would redirect API calls too.
dashboard = login_not_required(csrf_protect(_serve))
for _alias in connections:
    # ATOMIC_REQUESTS must not apply: a change to many jobs has to stay many short transactions, and
    # reading must take no write lock.
    dashboard = transaction.non_atomic_requests(_alias)(dashboard)


def _role(user: Any) -> Role | None:
    if not (user.is_active and getattr(user, "is_staff", False)):
        return None
    if user.has_perm(f"{LABEL}.change_tasks"):
        return "admin"
    return "read" if user.has_perm(f"{LABEL}.view_tasks") else None


def _refusal(request: HttpRequest, route: str) -> HttpResponse:
    if request.user.is_authenticated:
        reason = f"the dashboard is for staff with the permission {LABEL}.view_tasks"
        if not route:
            raise PermissionDenied(reason)
        return JsonResponse({"error": reason}, status=403)
    if not route:
        return redirect_to_login(request.get_full_path(), url_of("admin:login"))
    return JsonResponse({"error": "reload the page to sign in", "token": False}, status=401)


def _forward(request: HttpRequest, route: str, role: Role) -> HttpResponse:
    headers = {name.lower(): value for name, value in request.headers.items()}
    headers["host"] = request.get_host()
    address = request.META.get("REMOTE_ADDR")
    scope = {
        "type": "http",
        "method": request.method,
        "scheme": request.scheme,
        "path": f"/{route}",
        "query_string": request.GET.urlencode().encode(),
        "headers": [(name.encode(), value.encode("latin-1")) for name, value in headers.items()],
        "client": (address, 0) if address else None,
        "user": request.user.get_username(),
        "actors.role": role,
    }
    # The CSRF check uses up a multipart body. Django's test client sends an empty one by default.
    is_form = request.content_type == "multipart/form-data"
    body = request.POST.urlencode().encode() if is_form else request.body
    response = HttpResponse()
    del response["Content-Type"]

    async def receive() -> Message:
        return {"type": "http.request", "body": body}

    async def send(message: Message) -> None:
        response.status_code = message.get("status", response.status_code)
        for name, value in message.get("headers", ()):
            if name != b"connection":  # WSGI leaves this header to the server.
                response[name] = value
        response.write(message.get("body", b""))

    async_to_sync(_app(async_client()))(scope, receive, send)
    return response


@functools.cache
def _app(source: AsyncClient) -> Any:
    """Return the application, which is kept between requests so that viewers share its caches."""

    async def authorize(request: Any) -> Any:
        return request.scope["actors.role"]

    return create_app(source, authorize=authorize, editable=True)
