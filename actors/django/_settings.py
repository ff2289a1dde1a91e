"""The setting `ACTORS`, and the store that it stands for."""

import functools
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from django.apps import apps
from django.conf import settings
from django.core import checks
from django.core.exceptions import ImproperlyConfigured
from django.db import DEFAULT_DB_ALIAS, connections, router
from django.db.backends.signals import connection_created

import actors
from actors._db.callers.connector import Adjust, Connector
from actors._tasks.names import find

LABEL = "trio_actors"  # "actors" is a likely label for an app of the project's own

_real_store: object = None


def options() -> dict[str, Any]:
    given = getattr(settings, "ACTORS", {})
    if not isinstance(given, Mapping):
        raise ImproperlyConfigured(
            f"ACTORS must be a dict of the scheduler's options, not a {type(given).__name__}"
        )
    return dict(given)


def imported_options() -> dict[str, Any]:
    """Return the options with import names resolved, since settings cannot import the apps."""
    given = options()
    if "on_event" in given:
        given["on_event"] = _imported(given["on_event"])
    return given | {key: imported(key) for key in given.keys() & {"middleware", "plugins", "carry"}}


def imported(option: str) -> Any:
    """Resolve the import names in a list option. The scheduler refuses any other value."""
    given = options().get(option, ())
    return [_imported(each) for each in given] if isinstance(given, list | tuple) else given


def _imported(code: object) -> object:
    if not isinstance(code, str):
        return code
    return find(code if ":" in code else ":".join(code.rsplit(".", 1)))


def note_real_store() -> None:
    """Remember the store at start-up, so that one which a test sets later can be told from it."""
    global _real_store
    given = getattr(settings, "ACTORS", {})
    _real_store = given.get("store") if isinstance(given, Mapping) else None


def database_alias() -> str | None:
    """Return the alias of the database with the tasks, or `None` if they have a separate store."""
    named = options().get("store")
    if isinstance(named, str) and named in connections:
        return named
    # Tests use the test database in place of the real store, unless they name another.
    if named is None or (named == _real_store and _is_testing()):
        return str(DEFAULT_DB_ALIAS)
    return None


def may_have_tables(alias: str) -> bool:
    return bool(router.allow_migrate_model(alias, apps.get_model(LABEL, "Tasks")))


def store() -> Any:
    """Return the URL or connector from which a node or a subcommand makes its own connections."""
    if (alias := database_alias()) is None:
        return str(options()["store"])
    if not (
        may_have_tables(alias) or "actors_meta" in connections[alias].introspection.table_names()
    ):
        raise ValueError(
            f"a router keeps the app {LABEL!r} out of the database {alias!r}: "
            "allow it there, or name another database as ACTORS['store']"
        )
    return _store_in(alias)


def check(**_: object) -> list[Any]:
    try:
        given = imported_options()
        if (alias := database_alias()) is None:
            actors.connect(given["store"])  # This checks the URL, and does not connect.
        elif (vendor := connections[alias].vendor) not in ("sqlite", "postgresql", "mysql"):
            raise ValueError(
                f"the database {alias!r} is {vendor}: name a store, "
                "or the alias of a SQLite, PostgreSQL or MySQL database"
            )
        if given.keys() - {"store"}:
            actors.open_scheduler(**given)  # This checks the options, and opens nothing.
    except (ImproperlyConfigured, TypeError, ValueError, actors.StoreError) as error:
        return [checks.Error(str(error), obj="settings.ACTORS", id="actors.E001")]
    return []


def _is_testing() -> bool:
    """Detect `setup_test_environment`, which Django's runner and pytest-django both call."""
    state = getattr(sys.modules.get("django.test.utils"), "_TestState", None)
    return hasattr(state, "saved_data")


def _store_in(alias: str) -> str | Connector:
    """Return the store in this database, as the settings are now, which matters in tests."""
    connection = connections[alias]
    if connection.vendor != "sqlite":
        name = f"the store in Django's database {alias!r}"
        return Connector(connection.vendor, name, functools.partial(_connect, alias))
    if connection.is_in_memory_db():
        raise ValueError(
            f"the database {alias!r} is in memory, where the command cannot reach it. "
            "In a test, use actors.django.client and actors.testing.run_due"
        )
    name = str(connection.settings_dict["NAME"])
    path = unquote(urlsplit(name).path) if name.startswith("file:") else name
    return f"sqlite:///{Path(path).absolute()}"


def _connect(alias: str, adjust: Adjust) -> Any:
    """Take the steps of Django's `connect`, but outside any pool.

    The store changes the settings of its sessions, which a pool would hand on to the project.
    """
    wrapper = connections.create_connection(alias)
    options = {key: each for key, each in wrapper.settings_dict["OPTIONS"].items() if key != "pool"}
    wrapper.settings_dict = wrapper.settings_dict | {"OPTIONS": options}
    arguments = adjust(wrapper.get_connection_params()) | {"autocommit": True}
    wrapper.connection = connection = wrapper.Database.connect(**arguments)
    wrapper.autocommit = True
    try:
        wrapper.init_connection_state()
        connection_created.send(sender=type(wrapper), connection=wrapper)
    except BaseException:
        connection.close()
        raise
    return connection
