"""One reading of the files: how it runs their imports, and how long it waits for them."""

import enum
import logging
import sys
import threading
import time
import traceback
from collections.abc import Callable
from types import FrameType

BRIEF_WAIT = 1
"""Seconds that a service waits for all the imports of one reading together."""

MIN_WAIT = 0.2
"""Seconds that each import gets even after that, so that quick ones still run one at a time."""

LONG_WAIT = 60
"""Seconds that a command which reads only once waits for each import."""

WARN_AFTER = 10
"""Seconds after which an import that is still running is logged."""

logger = logging.getLogger("actors.service")


class Wait(enum.Enum):
    BRIEF = enum.auto()
    """For a service, which reads again when a slow import ends."""
    LONG = enum.auto()
    """For a command that reads only once."""
    INLINE = enum.auto()
    """No thread and no limit. The caller may be inside an import that a task file needs."""


class Import(threading.Thread):
    """One import, in a daemon thread so that it cannot hold up the exit if it hangs."""

    def __init__(self, load: Callable[[], object]) -> None:
        super().__init__(name="actors import", daemon=True)
        self._load = load
        self.done = False
        self.late = False
        """Whether it has outlasted the wait for it."""
        self.result: object = None
        self.error: BaseException | None = None

    def run(self) -> None:
        try:
            self.result = self._load()
        except BaseException as error:  # also sys.exit()
            self.error = error
        self.done = True

    def frames(self) -> list[tuple[FrameType, int]]:
        """Where it is now, outermost first."""
        frame = sys._current_frames().get(self.ident or 0)
        return list(traceback.walk_stack(frame))[::-1] if frame else []


class Reading:
    def __init__(self, wait: Wait, *, edited: bool = True) -> None:
        self.wait = wait
        self.edited = edited
        """Whether a file has changed. If not, a slow import has ended, and failed files are not
        tried again: one that fails slowly would set off readings without end."""
        self.pending: set[Import] = set()
        """The imports that this reading had to do without."""
        self._deadline = time.monotonic() + BRIEF_WAIT

    def run(self, what: str, load: Callable[[], object]) -> Import:
        """Call `load`. If it is slow, it goes on in its thread and is `late`."""
        message = "%s has been importing for %d s: work belongs in a task's run method"
        warning = threading.Timer(WARN_AFTER, logger.warning, (message, what, WARN_AFTER))
        warning.daemon = True
        warning.start()
        try:
            return _run_inline(load) if self.wait is Wait.INLINE else self._run_in_thread(load)
        finally:
            warning.cancel()

    def _run_in_thread(self, load: Callable[[], object]) -> Import:
        started = Import(load)
        started.start()
        brief = max(self._deadline - time.monotonic(), MIN_WAIT)
        started.join(brief if self.wait is Wait.BRIEF else LONG_WAIT)
        started.late = not started.done
        at_start = threading.current_thread() is threading.main_thread()
        return _run_inline(load) if at_start and _needs_main_thread(started.error) else started


def _run_inline(load: Callable[[], object]) -> Import:
    inline = Import(load)
    inline.run()
    if isinstance(inline.error, KeyboardInterrupt):
        raise inline.error
    return inline


def _needs_main_thread(error: BaseException | None) -> bool:
    """`signal.signal` and `asyncio.get_event_loop` have no error classes of their own for this."""
    phrases = ("main thread", "no current event loop in thread")
    return isinstance(error, ValueError | RuntimeError) and any(p in str(error) for p in phrases)
