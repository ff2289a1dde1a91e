"""Answers in JSON."""

import json
from collections.abc import Iterable
from typing import Any

from starlette.responses import JSONResponse

from actors._formats.as_json import plain

Document = dict[str, Any]


class Json(JSONResponse):
    def render(self, content: Any) -> bytes:
        return encode(content)


def listing(items: Iterable[object], next: str | None = None) -> Json:
    return Json({"items": list(items), "next": next})


def encode(document: object) -> bytes:
    return json.dumps(document, separators=(",", ":"), default=plain).encode()
