"""The threads of plain tasks. They outlast a run, since starting one costs more than most runs."""

import contextlib
import math
import queue
import threading
from collections.abc import Callable

import trio

Work = Callable[[], object]

IDLE_TIMEOUT = 10


class Threads:
    """There is one for each piece of work, so none waits for another. The limiter sets the bound.

    All take from one queue, so in a burst one thread does many short pieces without a switch.
    """

    def __init__(self) -> None:
        self._work = queue.SimpleQueue[Work | None]()
        self._lock = threading.Lock()
        self._idle = 0
        self._closed = False

    def start(self, work: Work, refuse: Callable[[Exception], object]) -> None:
        """Call it from trio. `refuse` gets the error if the system has no thread to spare."""
        if self._take_idle():
            self._work.put(work)
        else:
            trio.lowlevel.spawn_system_task(self._hold, [work], refuse)

    async def _hold(self, first: list[Work], refuse: Callable[[Exception], object]) -> None:
        """The thread comes from trio, so that `trio.from_thread` works in a task."""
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
        """Threads that are at work end after that."""
        self._closed = True
        while self._take_idle():
            self._work.put(None)

    def _take_idle(self) -> bool:
        with self._lock:
            found = self._idle > 0
            self._idle -= found
        return found

    def _serve(self, first: list[Work]) -> None:
        """The first piece comes in a list, so that an idle thread holds on to none."""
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
