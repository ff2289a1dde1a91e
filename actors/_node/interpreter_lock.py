"""Getting the GIL back quickly for the store's threads, while tasks compute in Python.

A thread gives up the GIL for each statement, and then waits one switch interval for every thread
that is computing. At the default of 5 ms, a turn would keep the store locked for seconds, and a
check-in would outlast its lease. Python has no priorities, so the interval is shortened meanwhile.
"""

import contextlib
import os
import sys
import threading
from collections.abc import Iterator

SHORT_INTERVAL = 0.0002

_guard = threading.Lock()
_users = 0
_usual = 0.0


@contextlib.contextmanager
def quick_switching() -> Iterator[None]:
    global _users, _usual
    with _guard:
        if not _users:
            _usual = sys.getswitchinterval()
            sys.setswitchinterval(min(_usual, SHORT_INTERVAL))
        _users += 1
    try:
        yield
    finally:
        with _guard:
            _users -= 1
            if not _users:
                _restore()


def _restore() -> None:
    if sys.getswitchinterval() <= SHORT_INTERVAL:
        # Python truncates to whole microseconds, which would lose one each time.
        sys.setswitchinterval(_usual + 1e-7)


def _reset_in_child() -> None:
    """The threads that had shortened the interval do not exist in the child of a fork."""
    global _guard, _users
    if _users:
        _restore()
    _guard, _users = threading.Lock(), 0


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_in_child)
