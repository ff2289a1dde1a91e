"""The page's static files. They reveal nothing about the scheduler, and so need no token."""

import functools
import hashlib
from collections.abc import Iterator
from importlib import resources
from importlib.resources.abc import Traversable

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

# `mimetypes` is not used, because on some machines it takes JavaScript for plain text.
TYPES = {"css": "text/css", "html": "text/html", "js": "text/javascript", "svg": "image/svg+xml"}


async def serve_file(request: Request) -> Response:
    name = request.path_params.get("name", "index.html")
    if name not in _files():
        raise HTTPException(404, f"there is no file {name!r}")
    content = _files()[name]
    headers = {"ETag": f'"{hashlib.sha256(content).hexdigest()[:16]}"', "Cache-Control": "no-cache"}
    if request.headers.get("if-none-match") == headers["ETag"]:
        return Response(status_code=304, headers=headers)
    return Response(content, headers=headers, media_type=TYPES[name.rpartition(".")[2]])


@functools.cache
def _files() -> dict[str, bytes]:
    """Load all the files at once, so that no path from a request reaches the file system."""
    return dict(_files_in(resources.files(__package__) / "_static", ""))


def _files_in(folder: Traversable, prefix: str) -> Iterator[tuple[str, bytes]]:
    for entry in folder.iterdir():
        if entry.is_dir():
            yield from _files_in(entry, f"{prefix}{entry.name}/")
        elif entry.name.rpartition(".")[2] in TYPES:
            yield prefix + entry.name, entry.read_bytes()
