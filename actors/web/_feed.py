"""Server-sent events: who is listening, what each has yet to be sent, and the stream itself."""

import contextlib
import math
import signal
from collections import deque
from collections.abc import Iterator

import anyio
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from actors import ActorsError, Event, Outcome, RunRecord
from actors.web import _documents as documents
from actors.web._documents import Document
from actors.web._http import encode
from actors.web._queries import SharedQueries

BUFFER = 1000

# These are in seconds.
HEARTBEAT = 15
POLL = 1
MIN_PULSE_INTERVAL, MAX_PULSE_INTERVAL = 1, 2

News = Event | RunRecord | None
"""An event of this node, the record of another node's run, or `None` for any other change."""

RUNS_PER_PAGE = 50
MAX_RUNS_PER_POLL = 1000
"""If other nodes have ended more runs than this since the last poll, the oldest are skipped."""


class Subscriber:
    """Gets all events, or those of one task.

    A subscriber that falls more than `BUFFER` events behind loses the oldest, and is told how many.
    """

    def __init__(self, node: str | None, task_id: str | None) -> None:
        self.woken = anyio.Event()
        self._node = node
        self._task_id = task_id
        self._waiting: deque[Event | RunRecord] = deque(maxlen=BUFFER)
        self._dropped = 0

    def hear(self, news: News) -> None:
        if news is not None and self._task_id in (None, news.task_id):
            self._dropped += len(self._waiting) == BUFFER
            self._waiting.append(news)
            self.woken.set()

    def take(self) -> bytes:
        frames = [_frame({"count": self._dropped}, "dropped")] if self._dropped else []
        frames += (_frame(self._describe(news)) for news in self._waiting)
        self._waiting.clear()
        self._dropped = 0
        # With nothing to send, a comment keeps proxies from closing the connection.
        return b"".join(frames) or b":\n\n"

    async def wait(self) -> None:
        with anyio.move_on_after(HEARTBEAT):
            await self.woken.wait()

    def _describe(self, news: Event | RunRecord) -> Document:
        if isinstance(news, Event):
            return documents.event(news, self._node)
        return documents.ending(news)


class Pulse:
    """Only tells a page to refresh, so that the page costs the same however busy the node is."""

    def __init__(self) -> None:
        self.woken = anyio.Event()

    def hear(self, news: News) -> None:
        self.woken.set()

    def take(self) -> bytes:
        return _frame({}, "pulse")

    async def wait(self) -> None:
        # The wait is limited, because changes made by other processes wake nobody here.
        with anyio.move_on_after(MAX_PULSE_INTERVAL):
            await anyio.sleep(MIN_PULSE_INTERVAL)
            await self.woken.wait()


Listener = Subscriber | Pulse


class Feed:
    """Passes news on to all listeners, without ever waiting for a slow client."""

    def __init__(self, queries: SharedQueries) -> None:
        self.closed = False
        self._queries = queries
        self._listeners: set[Listener] = set()
        self._other_nodes: OtherNodes | None = None
        self._polled_at = -math.inf
        self._poll_lock = anyio.Lock()

    def publish(self, news: News) -> None:
        for listener in self._listeners:
            listener.hear(news)

    def close(self) -> None:
        self.closed = True
        for listener in self._listeners:
            listener.woken.set()

    @contextlib.contextmanager
    def subscribed(self, listener: Listener) -> Iterator[None]:
        self._listeners.add(listener)
        try:
            yield
        finally:
            self._listeners.remove(listener)
            if not any(isinstance(each, Subscriber) for each in self._listeners):
                self._other_nodes = None

    async def mark_history(self) -> None:
        """Make sure that a new subscriber hears of every run that ends from here on."""
        self._other_nodes = self._other_nodes or OtherNodes(self._queries)
        # A slow store must not hold up this node's own events, which do not need it.
        with anyio.move_on_after(POLL):
            await self._poll_other_nodes()

    async def follow_other_nodes(self) -> None:
        """Poll the history. Every subscriber runs this, but only one polls in each interval."""
        while True:
            await anyio.sleep(POLL)
            if anyio.current_time() - self._polled_at >= POLL:
                await self._poll_other_nodes()

    async def _poll_other_nodes(self) -> None:
        self._polled_at = anyio.current_time()
        async with self._poll_lock:
            with contextlib.suppress(ActorsError):  # /healthz reports a store that is down.
                for run in await self._other_nodes.new_runs() if self._other_nodes else ():
                    self.publish(run)


def _frame(document: Document, name: str | None = None) -> bytes:
    head = f"event: {name}\n".encode() if name else b""
    return b"%sdata: %s\n\n" % (head, encode(document))


class OtherNodes:
    """Finds the runs of other nodes, which show only in the store's history."""

    def __init__(self, queries: SharedQueries) -> None:
        self._source = queries.source
        self._node = queries.node
        self._seen: set[RunRecord] | None = None

    async def new_runs(self) -> list[RunRecord]:
        """Return the runs since the last call, oldest first. The first call returns none."""
        page = await self._source.history(limit=RUNS_PER_PAGE)
        runs, seen = list(page), self._seen
        if seen is None:
            self._seen = set(runs)
            return []
        while page.next and seen.isdisjoint(page) and len(runs) < MAX_RUNS_PER_POLL:
            runs += (page := await self._source.history(limit=RUNS_PER_PAGE, cursor=page.next))
        self._seen = set(runs)
        # On PostgreSQL, a run that commits late can turn up behind one that was seen.
        end = max((at for at, run in enumerate(runs) if run in seen), default=len(runs))
        return [run for run in reversed(runs[:end]) if run not in seen and self._is_foreign(run)]

    def _is_foreign(self, run: RunRecord) -> bool:
        # A lost run is left out, since the node that finds it already sends an event for it.
        return self._node is None or (run.node != self._node and run.outcome is not Outcome.LOST)


class EventResponse(Response):
    """Streams a listener's events until the client leaves or the feed closes."""

    media_type = "text/event-stream"

    def __init__(self, feed: Feed, listener: Listener) -> None:
        # Without this header, nginx would buffer the events.
        self.init_headers({"X-Accel-Buffering": "no"})
        self._feed = feed
        self._listener = listener

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with self._feed.subscribed(self._listener):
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
    """Return whether uvicorn is shutting down.

    uvicorn waits for every response to end before it tells the application, so an endless response
    has to find out by itself. The server is the owner of the SIGTERM handler.
    """
    server = getattr(signal.getsignal(signal.SIGTERM), "__self__", None)
    return getattr(server, "should_exit", False) is True


async def _cancel_on_disconnect(receive: Receive, scope: anyio.CancelScope) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
    scope.cancel()
