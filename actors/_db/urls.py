"""The database that a URL or a connection stands for. Each kind is imported when first used."""

import importlib
import os
import re
from pathlib import Path

from actors._db.callers.connector import Connector
from actors._db.callers.recognising import Caller
from actors._db.database import Database
from actors._errors import StoreError

_FORMS = (
    "'sqlite:///jobs.db' (four slashes for an absolute path), 'postgresql://host/database' "
    "or 'mysql://host/database'"
)

_SSL_MODES = {"true": "require", "1": "require", "false": "disable", "0": "disable"}
_DRIVER_PARAMETERS = ("async_fallback", "prepared_statement_cache_size", "statement_cache_size")


def database_at(store: object, *, create: bool = True) -> Database:
    if isinstance(store, Connector):
        return _on_server(store, create=create)
    if not isinstance(store, str):
        raise TypeError(f"store must be a URL, {_FORMS}, not a {type(store).__name__}")
    scheme, separator, rest = store.strip().partition("://")
    database, _, driver = scheme.lower().partition("+")
    match database if separator else None:
        case "sqlite" if driver in ("", "pysqlite", "aiosqlite"):
            return _sqlite(rest, create=create)
        case "postgresql" | "postgres":
            _need_psycopg()
            from actors._db.postgres import connection

            url = _for_libpq(rest, from_sqlalchemy=bool(driver))
            return _on_server(connection.connector_for(url), create=create)
        case "mysql" | "mariadb":
            _need("pymysql", "a MySQL or MariaDB store needs PyMySQL", extra="mysql")
            from actors._db.mysql import address

            return _on_server(address.connector_for(f"{database}://{rest}"), create=create)
    # The rest is not shown, since it may hold a password.
    found = f"{scheme}://..." if separator and scheme.replace("+", "").isalnum() else "no URL"
    if not separator and store.isprintable() and not {"@", "="} & set(store):
        found = repr(store)
    raise ValueError(f"store must be {_FORMS}, but is {found}")


def database_on(caller: Caller, *, create: bool, notify: bool) -> Database:
    """A database that works inside the transaction of a caller's own connection."""
    match database := caller.database():
        case "sqlite":
            from actors._db.sqlite.borrowed import BorrowedSqlite

            return BorrowedSqlite(caller.borrow, create=create)
        case "postgresql":
            from actors._db.postgres.borrowed import BorrowedPostgres

            return BorrowedPostgres(caller.borrow, create=create, notify=notify)
        case "mysql" | "mariadb":
            from actors._db.mysql.borrowed import BorrowedMysql

            return BorrowedMysql(caller.borrow, create=create)
    raise _unsupported(database)


def _on_server(connector: Connector, *, create: bool) -> Database:
    match connector.database:
        case "postgresql":
            _need_psycopg()
            from actors._db.postgres.server import Postgres

            return Postgres(connector, create=create)
        case "mysql":
            from actors._db.mysql.server import Mysql

            return Mysql(connector, create=create)
    raise _unsupported(connector.database)


def _unsupported(database: str) -> ValueError:
    return ValueError(
        "tasks can be kept in SQLite, PostgreSQL, MySQL or MariaDB, "
        f"but the connection is to {database}"
    )


def _for_libpq(rest: str, *, from_sqlalchemy: bool) -> str:
    """Return a URL for libpq, without the parameters that only SQLAlchemy or asyncpg knows."""
    address, _, query = rest.partition("?")
    if from_sqlalchemy:
        query = query.replace("+", "%20")
    parameters, hosts = [], []
    for parameter in filter(None, query.split("&")):
        name, _, value = parameter.partition("=")
        if name == "ssl":
            parameters.append(f"sslmode={_SSL_MODES.get(value.lower(), value)}")
        elif name == "host" and from_sqlalchemy:
            hosts.append(value)
        elif name not in _DRIVER_PARAMETERS:
            parameters.append(parameter)
    parameters += _host_lists(hosts) if hosts else []
    return f"postgresql://{address}{'?' if parameters else ''}{'&'.join(parameters)}"


def _host_lists(hosts: list[str]) -> list[str]:
    """Join SQLAlchemy's repeated `host=name:port` into the lists of hosts and ports for libpq."""
    parts = [re.fullmatch(r"([\w.-]+)(?::|%3[Aa])(\d+)", each) for each in hosts]
    names = [found[1] if found else each for each, found in zip(hosts, parts, strict=True)]
    ports = [found[2] if found else "" for found in parts]
    return [f"host={','.join(names)}", *([f"port={','.join(ports)}"] if any(ports) else [])]


def _sqlite(rest: str, *, create: bool) -> Database:
    from actors._db.sqlite.on_file import SqliteFile

    if rest in ("", "/", "/:memory:", ":memory:"):
        raise ValueError("a SQLite store needs a file; to keep tasks in memory, leave store out")
    if not rest.startswith("/"):
        raise ValueError(f"a SQLite URL has three slashes: write 'sqlite:///{rest}'")
    if "\0" in rest:
        raise ValueError(f"a SQLite URL must have no NUL character, but its path is {rest[1:]!r}")
    if "?" in rest:
        raise ValueError(f"a SQLite URL takes no parameters: write 'sqlite://{rest.split('?')[0]}'")
    return SqliteFile(Path(os.path.expanduser(rest[1:])), create=create)


def _need_psycopg() -> None:
    _need("psycopg", "a PostgreSQL store needs psycopg 3", extra="postgres")


def _need(driver: str, why: str, *, extra: str) -> None:
    try:
        importlib.import_module(driver)
    except ImportError as error:
        raise StoreError(f"{why}: install trio-actors[{extra}] ({error})") from error
