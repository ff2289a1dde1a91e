"""The response that lasts: a listener's events, until the client leaves or the feed closes."""

import signal

import anyio
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from actors.web._feed import POLL, Feed, Listener, Subscriber


class EventResponse(Response):
    media_type = "text/event-stream"

    def __init__(self, feed: Feed, listener: Listener) -> None:
        self.init_headers({"X-Accel-Buffering": "no"})  # or nginx holds the events back
        self._feed = feed
        self._listener = listener

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with self._feed.heard_by(self._listener):
            if isinstance(self._listener, Subscriber):
                await self._feed.mark_history()
            await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(_cancel_on_disconnect, receive, tasks.cancel_scope)
                tasks.start_soon(self._end_with_uvicorn)
                if isinstance(self._listener, Subscriber):
                    tasks.start_soon(self._feed.follow_other_nodes)
                await self._stream(send)
                tasks.cancel_scope.cancel()

    async def _stream(self, send: Send) -> None:
        listener = self._listener
        while True:
            listener.woken, more = anyio.Event(), not (self._feed.closed or _uvicorn_is_stopping())
            await send({"type": "http.response.body", "body": listener.take(), "more_body": more})
            if not more:
                return
            await listener.wait()

    async def _end_with_uvicorn(self) -> None:
        while not _uvicorn_is_stopping():
            await anyio.sleep(POLL)
        self._listener.woken.set()


def _uvicorn_is_stopping() -> bool:
    """It waits for every response to end, and tells the application nothing until they have."""
    server = getattr(signal.getsignal(signal.SIGTERM), "__self__", None)
    return getattr(server, "should_exit", False) is True


async def _cancel_on_disconnect(receive: Receive, scope: anyio.CancelScope) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
    scope.cancel()
