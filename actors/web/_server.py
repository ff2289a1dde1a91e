"""Hypercorn's trio worker, with each connection kept apart from the others.

Under hypercorn's own `serve`, an error in one connection ends the server, a write to a client that
does not read can be neither timed out nor cancelled, and an HTTP/2 response waits for ever for a
client that has left.
"""

import contextlib
import logging
import sys
from typing import Any, cast

import trio
from hypercorn.app_wrappers import ASGIWrapper
from hypercorn.config import Config
from hypercorn.trio.tcp_server import TCPServer
from hypercorn.trio.worker_context import WorkerContext
from starlette.types import ASGIApp

MAX_CONNECTIONS = 256
"""Further connections are closed at once, to leave file descriptors for the tasks."""

WRITE_TIMEOUT = 30
CLOSE_TIMEOUT = 0.5
"""Seconds for which a response may go on after its client has left."""

logger = logging.getLogger("actors.web")


async def serve(app: ASGIApp, listeners: list[trio.SocketListener]) -> None:
    """Serve until cancelled, and close the listeners."""
    config = Config()
    config.errorlog = logger
    config.include_server_header = False
    # A full queue would block its connection for ever. `Guard` limits the size of a request
    # instead.
    config.max_app_queue_size = sys.maxsize
    wrapped, context = ASGIWrapper(cast(Any, app)), WorkerContext(None)
    slots = trio.CapacityLimiter(MAX_CONNECTIONS)

    async def handle(stream: trio.SocketStream) -> None:
        if not slots.available_tokens:
            return
        try:
            async with slots, trio.open_nursery() as nursery:
                nursery.start_soon(_close_when_cancelled, stream)
                timed = cast(Any, _StreamWithTimeouts(stream, nursery.cancel_scope))
                await TCPServer(wrapped, config, context, {}, timed).run()
                nursery.cancel_scope.cancel()
        except* Exception as errors:
            logger.debug("dropped a connection", exc_info=errors)

    await trio.serve_listeners(handle, listeners)


async def _close_when_cancelled(stream: trio.SocketStream) -> None:
    """Close the socket on cancellation, which is the only way to end hypercorn's shielded write."""
    async with stream:
        await trio.sleep_forever()


class _StreamWithTimeouts:
    """A stream that gives up on a client that has left, or has stopped reading."""

    def __init__(self, stream: trio.SocketStream, connection_scope: trio.CancelScope) -> None:
        self._stream = stream
        self._connection_scope = connection_scope

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    async def receive_some(self, max_bytes: int) -> bytes:
        with contextlib.suppress(trio.BrokenResourceError, trio.ClosedResourceError):
            if data := await self._stream.receive_some(max_bytes):
                return data
        self._connection_scope.deadline = trio.current_time() + CLOSE_TIMEOUT
        return b""

    async def send_all(self, data: bytes) -> None:
        with trio.move_on_after(WRITE_TIMEOUT):
            return await self._stream.send_all(data)
        await self._stream.aclose()
        raise trio.BrokenResourceError("the client has stopped reading")
