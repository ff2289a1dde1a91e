"""How a client waits for a task to change: one thread watches the store for all who wait."""

import contextlib
import math
import threading
import time
from collections.abc import Awaitable, Callable, Collection, Iterator
from concurrent.futures import Future

from actors._db.database import Database
from actors._db.tables import TASKS
from actors._engine.views import Version, version_of
from actors._errors import StoreError
from actors._forks import reset_after_fork
from actors._model.reports import RunRecord

Sleep = Callable[[Future[None], float | None], Awaitable[bool]]
"""Waits for the future, at most for the seconds if given, and returns whether it is done."""

LINGER = 2
"""Seconds for which the thread stays when nobody waits, so that the next wait need not connect."""

REST_PER_READ = 5
"""After reading all watched rows, the thread rests for this many times the CPU time it used."""

STOP_TIMEOUT = 1

_NO_NEWS = object()


class _TimedWatch:
    record: RunRecord | None = None

    def __init__(self, sleep: Sleep, timeout: float | None) -> None:
        self._sleep = sleep
        self._deadline = math.inf if timeout is None else time.monotonic() + timeout

    async def _wait_for(self, wakeup: Future[None], at_most: float = math.inf) -> None:
        if (left := self._deadline - time.monotonic()) <= 0:
            raise TimeoutError
        seconds = min(left, at_most)
        woken = await self._sleep(wakeup, None if seconds > threading.TIMEOUT_MAX else seconds)
        if not woken and seconds == left:
            raise TimeoutError


class PollingWatch(_TimedWatch):
    """Polls on a caller's own connection, which the watcher's thread must not use."""

    def __init__(
        self,
        sleep: Sleep,
        timeout: float | None,
        poll: float,
        why_frozen: Callable[[], Awaitable[str | None]],
    ) -> None:
        super().__init__(sleep, timeout)
        self._poll = poll
        self._why_frozen = why_frozen
        self._may_hang = timeout is None

    async def changed(self) -> None:
        if self._may_hang and (reason := await self._why_frozen()):
            raise RuntimeError(
                f"this wait would never end: {reason}. Commit first, or wait on a client with a URL"
            )
        self._may_hang = False
        await self._wait_for(Future(), self._poll)


class SharedWatch(_TimedWatch):
    """Sleeps until the `Watcher` has seen the task change."""

    def __init__(self, sleep: Sleep, timeout: float | None, start: Callable[[], None]) -> None:
        super().__init__(sleep, timeout)
        self._start_watcher = start
        self._lock = threading.Lock()
        self._version = _NO_NEWS  # The task's version when this watch last heard of it.
        self._news = Future[None]()

    async def changed(self) -> None:
        self._start_watcher()
        await self._wait_for(self._news)
        with self._lock:
            self._news = Future()

    def hear(self, version: object) -> None:
        with self._lock:
            if version != self._version and not self._news.done():
                self._news.set_result(None)
            self._version = version


class Watcher:
    """The thread that watches the store. It starts with the first wait, and ends when idle."""

    def __init__(self, database: Database, open_store: Callable[[], None]) -> None:
        self._database = database
        self._open_store = open_store
        self._reset()
        reset_after_fork(self, Watcher._reset)

    def _reset(self) -> None:
        self._lock = threading.Lock()
        self._watches: dict[str, set[SharedWatch]] = {}
        self._idle_since = 0.0
        self._thread: threading.Thread | None = None
        self._stop = threading.Event()

    @contextlib.contextmanager
    def watching(self, task_id: str, sleep: Sleep, timeout: float | None) -> Iterator[SharedWatch]:
        watch, watches = SharedWatch(sleep, timeout, self._start), self._watches
        with self._lock:
            watches.setdefault(task_id, set()).add(watch)
        try:
            yield watch
        finally:
            with self._lock:
                watches[task_id].remove(watch)
                if not watches[task_id]:
                    del watches[task_id]
                self._idle_since = time.monotonic()

    def wake(self, ids: Collection[str] | None) -> None:
        """Make the callers who wait for these tasks, or for any if `None`, read the store again."""
        for watches in self._watches_of(ids).values() if self._watches else ():
            for watch in watches:
                watch.hear(object())

    def stop(self) -> None:
        """End the thread. A caller that is still waiting starts it again."""
        with self._lock:
            thread, self._thread = self._thread, None
            self._stop.set()
        if thread is not None:
            self._database.stop_listening()
            thread.join(STOP_TIMEOUT)
        self.wake(None)

    def _start(self) -> None:
        with self._lock:
            if self._thread is None:
                self._stop = threading.Event()
                self._thread = threading.Thread(
                    target=self._run, args=[self._stop], name="actors watcher", daemon=True
                )
                self._thread.start()

    def _run(self, stop: threading.Event) -> None:
        poll = self._database.watch_poll
        # `None` stands for all tasks, any of which may have changed before this thread began.
        ids: Collection[str] | None = None
        while self._is_needed(stop):
            began = time.thread_time()
            try:
                self._look_at(ids)
            except Exception:  # Each caller's own read will raise the error.
                self.wake(None)
                stop.wait(poll)
            if ids is None:
                poll = max(self._database.watch_poll, (time.thread_time() - began) * REST_PER_READ)
            elif not ids:
                poll = self._database.watch_poll
            ids = self._changes(stop, poll)

    def _is_needed(self, stop: threading.Event) -> bool:
        with self._lock:
            idle = not self._watches and time.monotonic() > self._idle_since + LINGER
            if idle and not stop.is_set():
                # The server would keep notifications until every listener has read them.
                self._database.stop_listening()
                self._thread = None
                stop.set()
            return not stop.is_set()

    def _changes(self, stop: threading.Event, poll: float) -> Collection[str] | None:
        if not stop.is_set():
            with contextlib.suppress(StoreError):
                self._open_store()
                return self._database.changes(poll)
        stop.wait(poll)
        return None

    def _look_at(self, ids: Collection[str] | None) -> None:
        if ids is not None:
            self.wake(ids)
        elif watched := self._watches_of(None):
            keys = [(each,) for each in watched]
            rows = self._database.read(lambda session: session.get_as(Version, TASKS, keys))
            versions = {row.id: version_of(row) for row in rows}
            for task_id, watches in watched.items():
                for watch in watches:
                    watch.hear(versions.get(task_id))

    def _watches_of(self, ids: Collection[str] | None) -> dict[str, list[SharedWatch]]:
        with self._lock:
            watched = self._watches.keys() if ids is None else self._watches.keys() & ids
            return {task_id: list(self._watches[task_id]) for task_id in watched}
