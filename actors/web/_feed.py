"""Who is listening to server-sent events, and what each has yet to be sent."""

import contextlib
import math
from collections import deque
from collections.abc import Iterator

import anyio

from actors import ActorsError, Event, RunRecord
from actors.web import _documents as documents
from actors.web._console import Console
from actors.web._json import Document, encode
from actors.web._other_nodes import OtherNodes

BUFFER = 1000
HEARTBEAT = 15
POLL = 1
SHORTEST_PULSE, LONGEST_PULSE = 1, 2

News = Event | RunRecord | None
"""A record is another node's run. `None` is a change that has no event, such as a pause."""


class Subscriber:
    """Gets each event, or those of one task. Past `BUFFER` it loses the oldest, and is told."""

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
        return b"".join(frames) or b":\n\n"  # a comment, so that proxies keep the connection

    async def wait(self) -> None:
        with anyio.move_on_after(HEARTBEAT):
            await self.woken.wait()

    def _describe(self, news: Event | RunRecord) -> Document:
        return (
            documents.event(news, self._node) if isinstance(news, Event) else documents.ending(news)
        )


class Pulse:
    """Is only told to look again, so that a page costs the same however busy the node is."""

    def __init__(self) -> None:
        self.woken = anyio.Event()

    def hear(self, news: News) -> None:
        self.woken.set()

    def take(self) -> bytes:
        return _frame({}, "pulse")

    async def wait(self) -> None:
        with anyio.move_on_after(LONGEST_PULSE):  # what other processes change wakes nobody here
            await anyio.sleep(SHORTEST_PULSE)
            await self.woken.wait()


Listener = Subscriber | Pulse


class Feed:
    """Nothing here waits for a client."""

    def __init__(self, console: Console) -> None:
        self.closed = False
        self._console = console
        self._listeners: set[Listener] = set()
        self._other_nodes: OtherNodes | None = None
        self._looked_at = -math.inf
        self._looking = anyio.Lock()

    def publish(self, news: News) -> None:
        for listener in self._listeners:
            listener.hear(news)

    def close(self) -> None:
        self.closed = True
        for listener in self._listeners:
            listener.woken.set()

    @contextlib.contextmanager
    def heard_by(self, listener: Listener) -> Iterator[None]:
        self._listeners.add(listener)
        try:
            yield
        finally:
            self._listeners.remove(listener)
            if not any(isinstance(each, Subscriber) for each in self._listeners):
                self._other_nodes = None

    async def mark_history(self) -> None:
        """Make sure that a new subscriber hears of every run that ends from here on."""
        self._other_nodes = self._other_nodes or OtherNodes(self._console)
        with anyio.move_on_after(POLL):  # this node's events do not need the store
            await self._look_at_other_nodes()

    async def follow_other_nodes(self) -> None:
        """Each subscriber runs this, and they share one look at the history in each `POLL`."""
        while True:
            await anyio.sleep(POLL)
            if anyio.current_time() - self._looked_at >= POLL:
                await self._look_at_other_nodes()

    async def _look_at_other_nodes(self) -> None:
        self._looked_at = anyio.current_time()
        async with self._looking:
            with contextlib.suppress(ActorsError):  # /healthz reports the store
                for run in await self._other_nodes.new_runs() if self._other_nodes else ():
                    self.publish(run)


def _frame(document: Document, name: str | None = None) -> bytes:
    head = f"event: {name}\n".encode() if name else b""
    return b"%sdata: %s\n\n" % (head, encode(document))
