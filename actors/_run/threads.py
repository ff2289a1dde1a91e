"""The thread pool for plain tasks. Starting a thread costs more than most runs do."""

import contextlib
import math
import queue
import threading
from collections.abc import Callable

import trio

Work = Callable[[], object]

IDLE_TIMEOUT = 10


class Threads:
    """An unbounded pool, so no work waits for other work. The node's limiter sets the bound.

    All threads take from one queue, so in a burst one thread does many short calls in a row.
    """

    def __init__(self) -> None:
        self._work = queue.SimpleQueue[Work | None]()
        self._lock = threading.Lock()
        self._idle = 0
        self._closed = False

    def start(self, work: Work, refuse: Callable[[Exception], object]) -> None:
        """Start the work, from trio. `refuse` gets the error if no thread can be started."""
        if self._take_idle():
            self._work.put(work)
        else:
            trio.lowlevel.spawn_system_task(self._hold, [work], refuse)

    async def _hold(self, first: list[Work], refuse: Callable[[Exception], object]) -> None:
        """Run a new thread. It comes from trio, so that `trio.from_thread` works in a task."""
        unlimited = trio.CapacityLimiter(math.inf)
        try:
            await trio.to_thread.run_sync(
                self._serve,
                first,
                abandon_on_cancel=True,
                limiter=unlimited,
                thread_name="actors task",
            )
        except RuntimeError as error:
            refuse(error)

    def close(self) -> None:
        """End the idle threads now, and the busy ones when their work is done."""
        self._closed = True
        while self._take_idle():
            self._work.put(None)

    def _take_idle(self) -> bool:
        with self._lock:
            found = self._idle > 0
            self._idle -= found
        return found

    def _serve(self, first: list[Work]) -> None:
        """Work until idle for too long. `first` is a list, so that no reference to it is kept."""
        first.pop()()
        while (work := self._next()) is not None:
            work()
            del work

    def _next(self) -> Work | None:
        with self._lock:
            if self._closed:
                return None
            self._idle += 1
        while True:
            with contextlib.suppress(queue.Empty):
                return self._work.get(timeout=IDLE_TIMEOUT)
            if self._take_idle():
                return None
