"""A thread that makes calls for the loop, one after another."""

import contextlib
import queue
from collections.abc import Callable

import trio

from actors.core import Question

Call = Question[tuple[Callable[..., object], tuple[object, ...]]]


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
        function, args = call.message
        with contextlib.suppress(trio.RunFinishedError):
            try:
                result = function(*args)
            except BaseException as error:
                self._token.run_sync_soon(call.refuse, error)
            else:
                self._token.run_sync_soon(call.answer, result)
        return True
