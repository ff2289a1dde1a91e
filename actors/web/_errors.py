"""Errors as JSON that names the cause."""

import contextlib
from collections.abc import Iterator
from http import HTTPStatus

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from actors import ActorsError, UnknownTask
from actors.web._documents import text
from actors.web._json import Json

STATUSES = {UnknownTask: 404, ValueError: 400, ActorsError: 503}


class SignIn(HTTPException):
    def __init__(self, reason: str) -> None:
        super().__init__(401, reason, {"WWW-Authenticate": "Bearer"})


@contextlib.contextmanager
def as_bad_input() -> Iterator[None]:
    """For calls that get a request's values, which may be of any type."""
    try:
        yield
    except TypeError as error:
        raise ValueError(str(error)) from None


async def explain(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        # An application's `authorize` may raise a 401 too, which no token would help with.
        hint = {"token": False} if error.status_code == 401 and type(error) is not SignIn else {}
        return Json({"error": _cause(request, error), **hint}, error.status_code, error.headers)
    status = next(status for kind, status in STATUSES.items() if isinstance(error, kind))
    return Json({"error": text(error)}, status)


def _cause(request: Request, error: HTTPException) -> str:
    if error.detail != HTTPStatus(error.status_code).phrase:
        return error.detail
    # The router's own refusals name nothing.
    return f"there is no route for {request.method} {request.scope['path']}"
