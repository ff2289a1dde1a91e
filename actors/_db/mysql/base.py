"""What a store on MySQL does on any connection, its own or a caller's. It needs no driver."""

import contextlib
import re
from collections.abc import Iterator
from datetime import datetime

from actors._db.callers.link import DriverError
from actors._db.clock import ServerClock
from actors._db.database import META, Database
from actors._db.mysql import writers
from actors._db.session import Session
from actors._db.tables import FORMAT
from actors._errors import StoreError

OLDEST_SERVERS = {"MySQL": (8, 0), "MariaDB": (10, 6)}  # These are the first with SKIP LOCKED.

SCHEMA_LOCK = "'actors: migration'"
SCHEMA_WAITS = 120
"""How many times to wait 5 seconds for another process that is creating or upgrading tables."""

# These rows are only there to be locked, since a named lock would outlast its transaction.
CLAIMS = "SELECT 1 FROM actors_locks WHERE name = 'pulls'"
LOCK_LIMITS = "SELECT 1 FROM actors_locks WHERE name = 'counts' FOR UPDATE"


class BaseMysql(Database):
    def __init__(self, name: str, *, create: bool) -> None:
        super().__init__(name, create=create)
        self._clock = ServerClock(f"SELECT {writers.NOW} / 1e6")
        self._known_queues: dict[str, set[int]] = {}

    def now(self) -> datetime:
        return self._clock.now()

    def _check_server(self, session: Session) -> None:
        [(version,)] = session.fetch("SELECT VERSION()")
        product = "MariaDB" if "mariadb" in version.lower() else "MySQL"
        found = tuple(map(int, re.findall(r"\d+", version.removeprefix("5.5.5-"))[:3]))
        if found < (oldest := OLDEST_SERVERS[product]):
            raise StoreError(
                f"{self.name} needs {product} {oldest[0]}.{oldest[1]} or later, "
                f"but the server is {product} {'.'.join(map(str, found))}"
            )

    @contextlib.contextmanager
    def _schema_lock(self, session: Session) -> Iterator[None]:
        lock = f"SELECT GET_LOCK({SCHEMA_LOCK}, 5)"
        if not any(session.fetch(lock)[0][0] for _ in range(SCHEMA_WAITS)):
            raise StoreError(f"{self.name}: another process has been creating tables for too long")
        try:
            yield
        finally:
            with contextlib.suppress(DriverError):  # The lock goes with a connection that is lost.
                session.fetch(f"SELECT RELEASE_LOCK({SCHEMA_LOCK})")

    def _mark_as_store(self, session: Session) -> None:
        """Create the last tables.

        MySQL commits each DDL statement, so each is safe to repeat, and only the final rename makes
        the database a store.
        """
        locks = "actors_locks (name VARBINARY(32) NOT NULL PRIMARY KEY)"
        for table in (writers.TABLE, locks, META.replace("actors_meta", "actors_meta_draft")):
            session.execute(f"CREATE TABLE IF NOT EXISTS {table} ENGINE = InnoDB")
        session.execute("REPLACE INTO actors_locks VALUES ('pulls'), ('counts')")
        session.execute(f"REPLACE INTO actors_meta_draft VALUES ({FORMAT}, 0)")
        session.execute("RENAME TABLE actors_meta_draft TO actors_meta")
