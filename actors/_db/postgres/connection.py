"""Connecting to PostgreSQL, and explaining its errors without showing the password."""

import contextlib
from collections.abc import Iterator
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from actors._db.postgres.session import PostgresSession
from actors._db.postgres.statements import error_class

_DEFAULTS = {
    "application_name": "actors",
    "connect_timeout": "4",
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "tcp_user_timeout": "10000",
}


class Address:
    """Where the server is. Nothing that this shows holds the password."""

    def __init__(self, url: str) -> None:
        try:
            given = {key: str(value) for key, value in conninfo_to_dict(url).items()}
        except (psycopg.Error, UnicodeError):
            given = None  # not chained: libpq quotes the URL
        # A password with a bare @ or / is taken apart into the host, the port or the database.
        if (
            given is None
            or "@" in given.get("host", "") + given.get("dbname", "")
            or given.get("port", "").strip("0123456789,")
        ):
            raise ValueError(
                "store is not a valid PostgreSQL URL. Write postgresql://user:password@host:port/"
                "database, with @, /, ? and % in the password percent-encoded, and only "
                "parameters that libpq knows"
            )
        self._parameters: dict[str, Any] = _DEFAULTS | given | {"client_encoding": "utf8"}
        if "," in given.get("host", "") + given.get("hostaddr", ""):
            # libpq would take the first that answers, even a standby.
            self._parameters.setdefault("target_session_attrs", "read-write")
        port = f":{given['port']}" if given.get("port") else ""
        self.name = f"the PostgreSQL store {given.get('host', '')}{port}/{given.get('dbname', '')}"

    def __repr__(self) -> str:
        return f"<{self.name}>"

    def connect(self) -> PostgresSession:
        connection = psycopg.connect(autocommit=True, prepare_threshold=2, **self._parameters)
        session = PostgresSession(connection)
        try:
            session.identify_server()
        except BaseException:
            session.close()
            raise
        return session


@contextlib.contextmanager
def explaining_errors(name: str) -> Iterator[None]:
    try:
        yield
    except psycopg.Error as error:
        # Not chained: the error of a failed connect holds the password.
        raise error_class(error.sqlstate)(f"{name}: {' '.join(str(error).split())}") from None
