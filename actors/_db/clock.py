"""The database's clock, which all the nodes of a cluster go by."""

import sys
import time
from datetime import UTC, datetime, timedelta
from types import BuiltinFunctionType

from actors._db.session import Session


class ServerClock:
    """The server's time, from this machine's monotonic clock and samples of the server's.

    If a test freezes or moves this process's time, the store follows that time instead.
    """

    def __init__(self, select_seconds: str) -> None:
        self._select_seconds = select_seconds  # A query for the server's seconds since 1970.
        self._origin: datetime | None = None  # The server's time when the monotonic clock read 0.

    @property
    def is_set(self) -> bool:
        return self._origin is not None

    def now(self) -> datetime:
        if self._origin is None or _is_set_by_test():
            return datetime.now(UTC)
        return self._origin + timedelta(0, time.monotonic())

    def sample(self, session: Session) -> None:
        sent = time.monotonic()
        self.note(float(session.fetch(self._select_seconds)[0][0]), sent)

    def note(self, seconds: float, sent: float) -> None:
        """Take a reading of the server's clock, from a statement that was sent at `sent`."""
        if _is_set_by_test():
            return
        earliest = datetime.fromtimestamp(seconds - time.monotonic(), UTC)
        latest = datetime.fromtimestamp(seconds - sent, UTC)
        # Run slightly behind the server, so nothing fires early. Adjust only if a sample requires
        # it.
        if self._origin is None or not earliest <= self._origin <= latest:
            self._origin = earliest


def _is_set_by_test() -> bool:
    """freezegun replaces the functions of `time`. time-machine changes them from within."""
    if type(time.monotonic) is not BuiltinFunctionType:
        return True
    time_machine = sys.modules.get("time_machine")
    return time_machine is not None and time_machine.escape_hatch.is_travelling()
