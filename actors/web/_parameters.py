"""Reading a request's parameters and body. A bad one raises `ValueError`, which becomes a 400."""

import json
import re
from collections.abc import Collection
from typing import Any

from starlette.requests import Request

LARGEST_PAGE = 1000

FILTERS = (
    *("search", "status", "group", "failing", "task", "error", "kind", "root", "since", "until"),
    *("has_error", "id", "prefix", "actor", "addressed"),
)
_FLAGS = {"failing", "has_error", "addressed", "attention", "overdue", "dry_run"}


def parameters(request: Request, *known: str) -> dict[str, str]:
    """Those that are not empty. A misspelt filter must not look like one that matches all."""
    for name in request.query_params:
        if name not in known:
            takes = ", ".join(known) or "none"
            raise ValueError(f"there is no parameter {name!r}; this route takes {takes}")
    return {name: value for name, value in request.query_params.items() if value}


def limit(given: str | None) -> int:
    if given is None:
        return 100
    if not (re.fullmatch("[0-9]{1,9}", given) and 1 <= int(given) <= LARGEST_PAGE):
        raise ValueError(f"limit must be a whole number from 1 to {LARGEST_PAGE}, not {given!r}")
    return int(given)


def subject(request: Request, *others: str, in_path: str | None = None) -> str:
    """The task or group in the path, or `-` and `?name=`: no URL has `..` as a part of its path."""
    in_path = in_path or str(request.path_params["name"])
    given = parameters(request, *others, *["name"] * (in_path == "-"))
    return given.get("name", in_path)


def flag(given: str | None, name: str) -> bool:
    if given not in (None, "true", "false"):
        raise ValueError(f"{name} must be true or false, not {given!r}")
    return given == "true"


def filters(given: dict[str, str], for_reader: bool = False) -> dict[str, Any]:
    """As the keywords of `tasks`. A reader cannot search the text of commands."""
    found: dict[str, Any] = given | {
        name: flag(given[name], name) for name in given.keys() & _FLAGS
    }
    if "id" in found:
        found["ids"] = [found.pop("id")]
    if for_reader and "search" in found:
        found["name"] = found.pop("search")
    return found


async def body(request: Request, known: Collection[str] | None = None) -> dict[str, Any]:
    """A JSON object, or none. Given the `known` fields, it refuses others."""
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
    """Take a field that must be text."""
    if not isinstance(value := fields.pop(name, None), str):
        raise ValueError(f"the body needs {name!r}, as text")
    return value
