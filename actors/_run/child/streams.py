"""Giving each run of a warm process its own output."""

import contextlib
import io
import os
import sys
import threading
from collections.abc import Iterator
from typing import Any

from actors._tasks.current import activity

_STANDARD = (1, 2)


class Streams:
    """Points stdout and stderr at each run's own pipe in turn.

    A subprocess keeps the pipe of the run that started it, so its output reaches no later run.
    """

    def __init__(self) -> None:
        self.between_runs = os.dup(1)
        self._left_behind: set[threading.Thread] = set()
        sys.stdout, sys.stderr = self._ours = [
            _Text(_Bytes(self, each.fileno()), each.encoding, each.errors, write_through=True)
            for each in (sys.stdout, sys.stderr)
        ]

    @contextlib.contextmanager
    def redirected_to(self, pipe: int) -> Iterator[None]:
        for each in _STANDARD:
            os.dup2(pipe, each)
        os.close(pipe)
        try:
            yield
        finally:
            for stream in (sys.stdout, sys.stderr):  # A task may have replaced the streams.
                with contextlib.suppress(AttributeError, ValueError):
                    stream.flush()
            sys.stdout, sys.stderr = self._ours
            for each in _STANDARD:
                os.dup2(self.between_runs, each)
            self._left_behind = set(threading.enumerate()) - {threading.main_thread()}

    def is_caller_stray(self) -> bool:
        """Whether an earlier run has left the calling task or thread behind."""
        if (running := activity.get()) is not None:
            return running.context() is None
        return threading.current_thread() in self._left_behind


class _Bytes(io.FileIO):
    def __init__(self, streams: Streams, descriptor: int) -> None:
        super().__init__(descriptor, "w", closefd=False)
        self._streams = streams

    def write(self, data: Any, /) -> int:
        if self._streams.is_caller_stray():
            return os.write(self._streams.between_runs, data)
        return super().write(data)

    def close(self) -> None:
        """Stay open, since later runs and the handlers of `logging` need the stream."""


class _Text(io.TextIOWrapper):
    def detach(self) -> Any:
        return self.buffer
