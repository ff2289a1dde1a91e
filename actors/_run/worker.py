"""Making plain calls for the loop in a thread, one after another."""

import contextlib
import contextvars
import functools
import queue
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

import trio

from actors.core import Question

Call = Question[tuple[Callable[..., object], tuple[object, ...]]]

T = TypeVar("T")


class LentThread:
    """The thread that creates this object, which makes calls for the loop while it waits."""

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


class _Replies:
    """Carries replies from threads to a loop, and wakes the loop once for a whole batch."""

    def __init__(self) -> None:
        self._token = trio.lowlevel.current_trio_token()
        self._waiting = deque[tuple[Callable[[Any], None], object]]()
        self._is_due = False

    def put(self, reply: Callable[[Any], None], value: object) -> None:
        self._waiting.append((reply, value))
        if not self._is_due:
            self._is_due = True
            with contextlib.suppress(trio.RunFinishedError):
                self._token.run_sync_soon(self._deliver)

    def _deliver(self) -> None:
        self._is_due = False
        while self._waiting:
            reply, value = self._waiting.popleft()
            reply(value)


_replies = trio.lowlevel.RunVar[_Replies | None]("replies", None)


class Worker:
    """A queue of calls for one thread. Create it on the loop, and run `serve` in the thread."""

    def __init__(self) -> None:
        self._calls: queue.SimpleQueue[Call | None] = queue.SimpleQueue()
        if (replies := _replies.get()) is None:
            _replies.set(replies := _Replies())
        self._replies = replies

    def submit(self, function: Callable[..., object], *args: object) -> Call:
        self._calls.put(call := Question((function, args)))
        return call

    def close(self) -> None:
        """Let `serve` return after the calls that are queued."""
        self._calls.put(None)

    def serve(self) -> None:
        """Make the calls. Each is made in its own frame, so that a waiting thread keeps none."""
        while self._serve_one():
            pass

    def _serve_one(self) -> bool:
        if (call := self._calls.get()) is None:
            return False
        self._make(call)
        return True

    def _make(self, call: Call) -> None:
        function, args = call.message
        try:
            result = function(*args)
        except BaseException as error:
            self._replies.put(call.refuse, error)
        else:
            self._replies.put(call.answer, result)


class LentWorker(Worker):
    """Makes its calls in a thread that others use too, so it needs no `serve`."""

    def __init__(self, thread: LentThread) -> None:
        super().__init__()
        self._post = thread.post
        self._context: contextvars.Context | None = None

    def submit(self, function: Callable[..., object], *args: object) -> Call:
        # The calls share one context, as they would in a thread of their own.
        if self._context is None:
            self._context = contextvars.copy_context()
        call: Call = Question((function, args))
        self._post(functools.partial(self._context.run, self._make, call))
        return call
