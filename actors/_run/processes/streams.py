"""Giving each run of a warm process its own output."""

import contextlib
import io
import os
import sys
import threading
from collections.abc import Iterator
from typing import TextIO

from actors._tasks.current import current

_STANDARD = (1, 2)


class Streams:
    """A subprocess keeps the pipe of the run that has started it, and so reaches no later run."""

    def __init__(self) -> None:
        self._between_runs = os.dup(1)
        self._left_behind: set[threading.Thread] = set()
        sys.stdout, sys.stderr = _Stream(self, sys.stdout), _Stream(self, sys.stderr)

    @contextlib.contextmanager
    def redirected_to(self, pipe: int) -> Iterator[None]:
        for each in _STANDARD:
            os.dup2(pipe, each)
        os.close(pipe)
        try:
            yield
        finally:
            for stream in (sys.stdout, sys.stderr):  # A task may have put its own in their place.
                with contextlib.suppress(AttributeError, ValueError):
                    stream.flush()
            for each in _STANDARD:
                os.dup2(self._between_runs, each)
            self._left_behind = set(threading.enumerate()) - {threading.main_thread()}

    def divert(self, text: str) -> bool:
        """Take the text if it comes from a thread that an earlier run has started."""
        if is_stray := threading.current_thread() in self._left_behind and current() is None:
            os.write(self._between_runs, text.encode(errors="backslashreplace"))
        return is_stray


class _Stream(io.TextIOWrapper):
    def __init__(self, streams: Streams, original: TextIO) -> None:
        super().__init__(original.buffer, original.encoding, original.errors, write_through=True)
        self._streams = streams

    def write(self, text: str) -> int:
        return len(text) if self._streams.divert(text) else super().write(text)
