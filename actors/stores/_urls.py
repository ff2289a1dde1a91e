"""The store that a URL or a connection stands for. Each kind is imported only when it is used."""

import os
import sys
from pathlib import Path

from actors._errors import StoreError
from actors.stores._contract import Store

_FORMS = "'sqlite:///jobs.db' (four slashes for an absolute path) or 'postgresql://host/database'"


def store_for(store: object, *, create: bool = True) -> Store:
    if isinstance(store, Store):
        return store
    if not isinstance(store, str):
        raise TypeError(f"store must be a Store or a URL, {_FORMS}, not a {type(store).__name__}")
    scheme, separator, rest = store.strip().partition("://")
    match scheme.lower() if separator else None:
        case "sqlite":
            return _sqlite(rest, create=create)
        case "postgresql" | "postgres":
            _need_psycopg()
            from actors.stores._postgres.store import PostgresStore

            return PostgresStore(f"postgresql://{rest}", create=create)
    # The rest is not shown, since it may hold a password.
    found = f"{scheme}://..." if separator and scheme.replace("+", "").isalnum() else "no URL"
    if not separator and store.isprintable() and not {"@", "="} & set(store):
        found = repr(store)
    raise ValueError(f"store must be {_FORMS}, but is {found}")


def store_on(connection: object) -> Store | None:
    """A store that works inside a user's own connection, if that is what this is."""
    if (sqlite3 := sys.modules.get("sqlite3")) and isinstance(connection, sqlite3.Connection):
        from actors.stores._sqlite.store import BorrowedSqlite

        return BorrowedSqlite(connection)
    if (psycopg := sys.modules.get("psycopg")) and isinstance(connection, psycopg.Connection):
        from actors.stores._postgres.store import BorrowedPostgres

        return BorrowedPostgres(connection)
    return None


def _sqlite(rest: str, *, create: bool) -> Store:
    from actors.stores._sqlite.store import SqliteStore

    if rest in ("", "/", "/:memory:", ":memory:"):
        raise ValueError("a SQLite store needs a file; to keep tasks in memory, leave store out")
    if not rest.startswith("/"):
        raise ValueError(f"a SQLite URL has three slashes: write 'sqlite:///{rest}'")
    if "\0" in rest:
        raise ValueError(f"a SQLite URL must have no NUL character, but its path is {rest[1:]!r}")
    if "?" in rest:
        raise ValueError(f"a SQLite URL takes no parameters: write 'sqlite://{rest.split('?')[0]}'")
    return SqliteStore(Path(os.path.expanduser(rest[1:])), create=create)


def _need_psycopg() -> None:
    try:
        import psycopg  # noqa: F401
    except ImportError as error:
        raise StoreError(
            f"a PostgreSQL store needs psycopg 3: install trio-actors[postgres] ({error})"
        ) from error
