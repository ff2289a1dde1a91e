"""Who wants to hear what happens: the listener, the log, event streams and callers of `wait`."""

import contextlib
import logging
import math
import weakref
from collections import deque
from collections.abc import Callable, Iterator, Set
from contextvars import ContextVar
from typing import Self

import trio

from actors._engine.history import Endings
from actors._errors import SchedulerClosed
from actors._loops.bridge import checkpoint, on_trio
from actors._model.enums import EventKind
from actors._model.reports import Event, RunRecord

STREAM_BUFFER = 10_000

LEVELS = dict.fromkeys(EventKind, logging.INFO) | {
    EventKind.FAILED: logging.WARNING,
    EventKind.MISSED: logging.WARNING,
    EventKind.LOST: logging.WARNING,
    EventKind.GAVE_UP: logging.ERROR,
    EventKind.SUSPENDED: logging.ERROR,
}
ALL_KINDS = frozenset(EventKind)
_TROUBLE = frozenset(kind for kind, level in LEVELS.items() if level > logging.INFO)

in_plugin: ContextVar[bool] = ContextVar("in_plugin", default=False)

_logger = logging.getLogger("actors")
_NOTHING = object()


class EventStream:
    """Events in order, for `async for`. It ends when the scheduler has shut down.

    A reader that falls 10,000 behind loses the oldest, and `dropped` counts them.
    """

    def __init__(self, subscribers: "Subscribers", task_id: str | None) -> None:
        self.dropped = 0
        self._subscribers = subscribers
        self._task_id = task_id
        self._events: deque[Event] = deque(maxlen=STREAM_BUFFER)
        self._of_plugin = in_plugin.get()
        self._left = trio.Event()
        self._readers = trio.lowlevel.ParkingLot()

    async def __aenter__(self) -> Self:
        self._subscribers.streams[self] = None
        return self

    async def __aexit__(self, *_: object) -> None:
        self._subscribers.streams.pop(self, None)
        self._left.set()
        self._readers.unpark_all()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Event:
        await checkpoint()
        while not self._events:
            if self._subscribers.closed:
                self._left.set()
                raise StopAsyncIteration
            if self not in self._subscribers.streams:
                raise RuntimeError("read events inside `async with scheduler.events() as stream`")
            await on_trio(self._wait)
        return self._events.popleft()

    def drain(self) -> list[Event]:
        """Take all the events that are waiting, which may be none. For keeping up with a burst."""
        events = list(self._events)
        self._events.clear()
        return events

    async def _wait(self) -> None:
        subscribers = self._subscribers
        if not (self._events or subscribers.closed) and self in subscribers.streams:
            await self._readers.park()

    def _put(self, event: Event) -> None:
        if self._task_id in (None, event.task_id):
            self.dropped += len(self._events) == STREAM_BUFFER
            self._events.append(event)
            if self._readers:
                self._readers.unpark_all()


class Watch:
    """One caller of `wait` or `result`."""

    def __init__(self, subscribers: "Subscribers", timeout: float | None) -> None:
        self.record: RunRecord | None = None
        self._subscribers = subscribers
        self._timeout = timeout
        self._deadline: float | None = None
        self._version: object = _NOTHING  # The task's version when the watch was last notified.
        self._has_news = False
        self._caller = trio.lowlevel.ParkingLot()

    def notify(self, version: object) -> None:
        if version != self._version:
            self._version, self._has_news = version, True
            self._caller.unpark()

    async def changed(self) -> None:
        await on_trio(self._wait)

    async def _wait(self) -> None:
        if self._deadline is None and self._timeout is not None:
            self._deadline = trio.current_time() + self._timeout
        with trio.move_on_at(math.inf if self._deadline is None else self._deadline):
            while not self._has_news:
                if self._subscribers.closed:
                    raise SchedulerClosed
                await self._caller.park()
            self._has_news = False
            return
        raise TimeoutError


class Subscribers:
    def __init__(self, listener: Callable[[Event], object] | None) -> None:
        self.streams: dict[EventStream, None] = {}
        self.listeners = [] if listener is None else [listener]
        self.watches: dict[str, list[Watch]] = {}
        self.handles = weakref.WeakValueDictionary[str, Endings]()
        self.closed = False

    def heard(self) -> Set[EventKind]:
        """The kinds of event that anybody is listening for. Other events are not even built."""
        everything = self.listeners or self.streams or _logger.isEnabledFor(logging.INFO)
        return ALL_KINDS if everything else _TROUBLE

    @contextlib.contextmanager
    def watching(self, task_id: str, timeout: float | None) -> Iterator[Watch]:
        watches = self.watches.setdefault(task_id, [])
        watches.append(watch := Watch(self, timeout))
        try:
            yield watch
        finally:
            watches.remove(watch)
            if not watches:
                del self.watches[task_id]

    async def wait_for_plugins(self) -> None:
        """Wait until the plug-ins have read their event streams to the end."""
        for stream in [stream for stream in self.streams if stream._of_plugin]:
            await stream._left.wait()

    def close(self) -> None:
        self.closed = True
        for stream in self.streams:
            stream._readers.unpark_all()
        for watches in self.watches.values():
            for watch in watches:
                watch.notify(object())  # Each caller checks its task one last time.
