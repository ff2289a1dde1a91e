"""What a store on MySQL does on any connection, its own or a caller's. It needs no driver."""

import contextlib
import re
from datetime import datetime

from actors._errors import StoreError
from actors.stores._borrowed.link import DriverError
from actors.stores._mysql import writers
from actors.stores._mysql.pulling import MysqlPulling
from actors.stores._mysql.schema import SCHEMA, create_tables
from actors.stores._mysql.statements import WAIT
from actors.stores._sql.clock import ServerClock
from actors.stores._sql.session import Session
from actors.stores._sql.store import SqlStore

OLDEST_SERVERS = {"MySQL": (8, 0), "MariaDB": (10, 6)}  # for SKIP LOCKED

MIGRATION_LOCK = "'actors: migration'"
MIGRATION_WAITS = 120
"""Of 5 seconds each, for another process that is creating or upgrading tables."""


class BaseMysqlStore(SqlStore):
    LOCK = WAIT
    PULLING = MysqlPulling

    def __init__(self, name: str) -> None:
        super().__init__(name, SCHEMA)
        self._clock = ServerClock(f"SELECT {writers.NOW} / 1e6")

    def now(self) -> datetime:
        return self._clock.now()

    def _check_server(self, session: Session) -> None:
        [(version,)] = session.fetch("SELECT VERSION()")
        product = "MariaDB" if "mariadb" in version.lower() else "MySQL"
        found = tuple(map(int, re.findall(r"\d+", version.removeprefix("5.5.5-"))[:3]))
        if found < (oldest := OLDEST_SERVERS[product]):
            raise StoreError(
                f"{self._name} needs {product} {oldest[0]}.{oldest[1]} or later, "
                f"but the server is {product} {'.'.join(map(str, found))}"
            )

    def _migrate(self, session: Session) -> None:
        """Outside any transaction, which the first statement would commit."""
        lock = f"SELECT GET_LOCK({MIGRATION_LOCK}, 5)"
        if not any(session.fetch(lock)[0][0] for _ in range(MIGRATION_WAITS)):
            raise StoreError(f"{self._name}: another process has been creating tables for too long")
        try:
            if not self._schema.stored_format(session, self._name):
                create_tables(session)
            self._schema.migrate(session, self._name)
        finally:
            with contextlib.suppress(DriverError):  # it goes with a connection that is lost
                session.fetch(f"SELECT RELEASE_LOCK({MIGRATION_LOCK})")
