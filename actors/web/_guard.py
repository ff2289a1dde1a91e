"""The checks on host, origin and size, and the headers that every answer carries."""

import contextlib
import ipaddress
import re

import anyio
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from actors.web._http import error_response

MAX_BODY_BYTES = 65_536
BODY_TIMEOUT = 10

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}

_HOST = re.compile(r"\[(?P<v6>[^]]+)\](:\d*)?|(?P<name>[^:]+)(:\d*)?")


def is_loopback(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host.lower() == "localhost"
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


class Guard:
    """The middleware that applies these checks and headers to every route."""

    def __init__(self, app: ASGIApp, local_only: bool) -> None:
        self._app = app
        self._local_only = local_only

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        request = Request(scope, receive)
        try:
            unread = [{"type": "http.request", "body": await _read_body(request)}]
            if self._local_only:
                _require_loopback(request)
            _require_same_origin(request)
        except HTTPException as refusal:
            response = await error_response(request, refusal)
            await response(scope, receive, send_with_headers)
        except ClientDisconnect:
            pass
        else:

            async def receive_again() -> Message:
                return unread.pop() if unread else await receive()

            await self._app(scope, receive_again, send_with_headers)


async def _read_body(request: Request) -> bytes:
    closing = {"Connection": "close"}
    body = bytearray()
    with anyio.move_on_after(BODY_TIMEOUT):
        async with contextlib.aclosing(request.stream()) as chunks:
            async for chunk in chunks:
                body += chunk
                if len(body) > MAX_BODY_BYTES:
                    raise HTTPException(413, f"the body is over {MAX_BODY_BYTES} bytes", closing)
        return bytes(body)
    raise HTTPException(408, f"the body did not arrive within {BODY_TIMEOUT} s", closing)


def _require_loopback(request: Request) -> None:
    # Without this check, any site could point its name at 127.0.0.1 and count as the same origin.
    host = request.headers.get("host", "")
    parts = _HOST.fullmatch(host)
    if not (parts and is_loopback(parts["v6"] or parts["name"])):
        raise HTTPException(403, f"without a token, the Host must be loopback, not {host!r}")
    # When the dashboard is mounted in another application, that may listen on any address.
    if request.client and not is_loopback(request.client.host):
        raise HTTPException(403, "without a token, only clients on loopback are served")


def _require_same_origin(request: Request) -> None:
    site, origin = request.headers.get("sec-fetch-site"), request.headers.get("origin")
    # The browser's own verdict is right even where a proxy rewrites Host.
    if site == "same-origin":
        return
    host = request.headers.get("host", "").lower()
    if origin is not None and origin.lower().partition("://")[2] != host:
        raise HTTPException(403, f"requests from the origin {origin!r} are refused")
    if site not in (None, "none") and request.method not in ("GET", "HEAD"):
        raise HTTPException(403, "changes from another origin are refused")
