"""Connecting to PostgreSQL, and explaining its errors without showing the password."""

import contextlib
from collections.abc import Iterator
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from actors._db.callers.connector import Connector
from actors._db.postgres.session import PostgresSession
from actors._db.postgres.statements import error_class

_DEFAULTS = {
    "application_name": "actors",
    "connect_timeout": "4",
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "tcp_user_timeout": "10000",
}


def connector_for(url: str) -> Connector:
    try:
        given = {key: str(value) for key, value in conninfo_to_dict(url).items()}
    except (psycopg.Error, UnicodeError):
        given = None  # Raise outside this block, since libpq's error quotes the URL.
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
    port = f":{given['port']}" if given.get("port") else ""
    name = f"the PostgreSQL store {given.get('host', '')}{port}/{given.get('dbname', '')}"
    return Connector(
        "postgresql", name, lambda adjust: psycopg.connect(autocommit=True, **adjust(given))
    )


def open_session(connector: Connector) -> PostgresSession:
    try:
        session = PostgresSession(connector.connect(_with_own_arguments))
    except psycopg.Error:
        raise
    except Exception as error:  # A framework's way to connect may fail in any way.
        raise psycopg.OperationalError(f"{type(error).__name__}: {error}") from None
    try:
        session.identify_server()
    except BaseException:
        session.close()
        raise
    return session


def _with_own_arguments(given: dict[str, Any]) -> dict[str, Any]:
    arguments = _DEFAULTS | given | {"client_encoding": "utf8", "prepare_threshold": 2}
    if "," in f"{given.get('host')}{given.get('hostaddr')}":
        # Given several hosts, libpq would take the first that answers, even a standby.
        arguments.setdefault("target_session_attrs", "read-write")
    return arguments


@contextlib.contextmanager
def explaining_errors(name: str) -> Iterator[None]:
    try:
        yield
    except psycopg.Error as error:
        # The error is not chained, since that of a failed connect holds the password.
        raise error_class(error.sqlstate)(f"{name}: {' '.join(str(error).split())}") from None
