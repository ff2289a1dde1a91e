"""The database's clock, which all the nodes of a cluster go by."""

import time
from datetime import UTC, datetime, timedelta

from actors.stores._sql.session import Session


class ServerClock:
    """The server's time, from this machine's monotonic clock and samples of the server's."""

    def __init__(self, select_seconds: str) -> None:
        self._select_seconds = select_seconds  # since 1970
        self._origin: datetime | None = None  # the server's time when the monotonic clock read 0

    def now(self) -> datetime:
        if self._origin is None:
            return datetime.now(UTC)
        return self._origin + timedelta(0, time.monotonic())

    def sample(self, session: Session) -> None:
        sent = time.monotonic()
        seconds = float(session.fetch(self._select_seconds)[0][0])
        earliest = datetime.fromtimestamp(seconds - time.monotonic(), UTC)
        latest = datetime.fromtimestamp(seconds - sent, UTC)
        # It errs on the late side, so nothing fires early, and moves only if a sample rules it out.
        if self._origin is None or not earliest <= self._origin <= latest:
            self._origin = earliest
