"""Reading requests and writing JSON responses. Bad input raises `ValueError`, which is a 400."""

import contextlib
import json
import re
from collections.abc import Collection, Iterable, Iterator
from http import HTTPStatus
from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from actors import ActorsError, UnknownTask
from actors._formats.as_json import plain
from actors.web._documents import text

MAX_PAGE_SIZE = 1000

FILTERS = (
    *("search", "status", "group", "failing", "task", "error", "kind", "root", "since", "until"),
    *("has_error", "id", "prefix", "actor", "addressed"),
)
_FLAGS = {"failing", "has_error", "addressed", "attention", "overdue", "dry_run"}

STATUSES = {UnknownTask: 404, ValueError: 400, ActorsError: 503}


def parameters(request: Request, *known: str) -> dict[str, str]:
    """Return the query parameters that are not empty.

    Unknown ones are refused, or a misspelt filter would silently match everything.
    """
    for name in request.query_params:
        if name not in known:
            takes = ", ".join(known) or "none"
            raise ValueError(f"there is no parameter {name!r}; this route takes {takes}")
    return {name: value for name, value in request.query_params.items() if value}


def limit(given: str | None) -> int:
    if given is None:
        return 100
    if not (re.fullmatch("[0-9]{1,9}", given) and 1 <= int(given) <= MAX_PAGE_SIZE):
        raise ValueError(f"limit must be a whole number from 1 to {MAX_PAGE_SIZE}, not {given!r}")
    return int(given)


def subject(request: Request, *others: str, in_path: str | None = None) -> str:
    """Return the name of the task or group that the request is about.

    The name is normally in the path. Since a path cannot hold a name such as `..`, it may have `-`
    instead, with the name in `?name=`. `others` are the route's other parameters.
    """
    in_path = in_path or str(request.path_params["name"])
    given = parameters(request, *others, *["name"] * (in_path == "-"))
    return given.get("name", in_path)


def flag(given: str | None, name: str) -> bool:
    if given not in (None, "true", "false"):
        raise ValueError(f"{name} must be true or false, not {given!r}")
    return given == "true"


def filters(given: dict[str, str], for_reader: bool = False) -> dict[str, Any]:
    """Convert query parameters to the keywords of `tasks`. Readers cannot search commands."""
    found: dict[str, Any] = given | {
        name: flag(given[name], name) for name in given.keys() & _FLAGS
    }
    if "id" in found:
        found["ids"] = [found.pop("id")]
    if for_reader and "search" in found:
        found["name"] = found.pop("search")
    return found


async def body(request: Request, known: Collection[str] | None = None) -> dict[str, Any]:
    """Return the body's JSON object, which may be absent. Fields not in `known` are refused."""
    try:
        fields = json.loads(content) if (content := (await request.body()).strip()) else {}
    except (ValueError, RecursionError) as error:
        raise ValueError(f"the body is not JSON: {error}") from None
    if not isinstance(fields, dict):
        raise ValueError("the body must be a JSON object")
    if known is not None and (unknown := [name for name in fields if name not in known]):
        takes = ", ".join(known) or "none"
        raise ValueError(f"there is no field {unknown[0]!r}; this route takes {takes}")
    return fields


def required(fields: dict[str, Any], name: str) -> str:
    """Remove and return a field that must be text."""
    if not isinstance(value := fields.pop(name, None), str):
        raise ValueError(f"the body needs {name!r}, as text")
    return value


class Json(JSONResponse):
    def render(self, content: Any) -> bytes:
        return encode(content)


def listing(items: Iterable[object], next: str | None = None) -> Json:
    return Json({"items": list(items), "next": next})


def encode(document: object) -> bytes:
    return json.dumps(document, separators=(",", ":"), default=plain).encode()


class TokenNeeded(HTTPException):
    def __init__(self, reason: str) -> None:
        super().__init__(401, reason, {"WWW-Authenticate": "Bearer"})


@contextlib.contextmanager
def as_bad_input() -> Iterator[None]:
    """Turn a `TypeError` into a 400, around a call that is passed values from the request."""
    try:
        yield
    except TypeError as error:
        raise ValueError(str(error)) from None


async def error_response(request: Request, error: Exception) -> Response:
    """Answer with JSON that names the cause."""
    if isinstance(error, HTTPException):
        # An application's `authorize` may raise a 401 too, which no token would help with.
        hint = (
            {"token": False} if error.status_code == 401 and type(error) is not TokenNeeded else {}
        )
        return Json({"error": _cause(request, error), **hint}, error.status_code, error.headers)
    status = next(status for kind, status in STATUSES.items() if isinstance(error, kind))
    return Json({"error": text(error)}, status)


def _cause(request: Request, error: HTTPException) -> str:
    if error.detail != HTTPStatus(error.status_code).phrase:
        return error.detail
    # The router's own 404 and 405 have only the standard phrase, which names nothing.
    return f"there is no route for {request.method} {request.scope['path']}"
