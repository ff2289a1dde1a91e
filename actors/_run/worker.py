"""A thread that makes calls for the loop, one after another."""

import contextlib
import contextvars
import functools
import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

import trio

from actors.core import Question

Call = Question[tuple[Callable[..., object], tuple[object, ...]]]

T = TypeVar("T")


class LentThread:
    """The thread that has made this, which calls functions for the loop while it waits."""

    def __init__(self) -> None:
        self._calls = queue.SimpleQueue[Callable[[], object]]()
        self._ident = threading.get_ident()

    @property
    def is_current(self) -> bool:
        return threading.get_ident() == self._ident

    def post(self, call: Callable[[], object]) -> None:
        self._calls.put(call)

    def serve(self, start: Callable[[], object], outcome: Future[T]) -> T:
        """Call `start`, and then whatever is posted, until the work has its outcome."""
        outcome.add_done_callback(lambda _: self._calls.put(lambda: None))
        start()
        while not outcome.done():
            self._calls.get()()
        return outcome.result()


class Worker:
    def __init__(self) -> None:
        self._calls: queue.SimpleQueue[Call | None] = queue.SimpleQueue()
        self._token = trio.lowlevel.current_trio_token()

    def submit(self, function: Callable[..., object], *args: object) -> Call:
        self._calls.put(call := Question((function, args)))
        return call

    def close(self) -> None:
        """Let the thread end after the calls that it has."""
        self._calls.put(None)

    def serve(self) -> None:
        """The body of the thread."""
        while self._serve_one():
            pass

    def _serve_one(self) -> bool:
        if (call := self._calls.get()) is None:
            return False
        self._make(call)
        return True

    def _make(self, call: Call) -> None:
        function, args = call.message
        with contextlib.suppress(trio.RunFinishedError):
            try:
                result = function(*args)
            except BaseException as error:
                self._token.run_sync_soon(call.refuse, error)
            else:
                self._token.run_sync_soon(call.answer, result)


class LentWorker(Worker):
    """Makes its calls in a thread that others use too, so it needs no `serve`."""

    def __init__(self, thread: LentThread) -> None:
        super().__init__()
        self._post = thread.post
        self._context: contextvars.Context | None = None

    def submit(self, function: Callable[..., object], *args: object) -> Call:
        if self._context is None:  # its calls share one, as in a thread of their own
            self._context = contextvars.copy_context()
        call: Call = Question((function, args))
        self._post(functools.partial(self._context.run, self._make, call))
        return call
