"""The setting `ACTORS`, and the store that it stands for."""

import sys
from collections.abc import Mapping
from typing import Any

from django.apps import apps
from django.conf import settings
from django.core import checks
from django.core.exceptions import ImproperlyConfigured
from django.db import DEFAULT_DB_ALIAS, connections, router

import actors
from actors._tasks.names import find
from actors.django._stores import store_in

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
    """Settings are read before the apps can be imported, so they may give code by its name."""
    given = options()
    if "on_event" in given:
        given["on_event"] = _imported(given["on_event"])
    return given | {key: imported(key) for key in given.keys() & {"middleware", "plugins", "carry"}}


def imported(option: str) -> Any:
    """An option that is a list. What is no list is left for the scheduler to refuse."""
    given = options().get(option, ())
    return [_imported(each) for each in given] if isinstance(given, list | tuple) else given


def _imported(code: object) -> object:
    if not isinstance(code, str):
        return code
    return find(code if ":" in code else ":".join(code.rsplit(".", 1)))


def note_real_store() -> None:
    """At start-up, so that a store which a test sets later can be told from it."""
    global _real_store
    given = getattr(settings, "ACTORS", {})
    _real_store = given.get("store") if isinstance(given, Mapping) else None


def database_alias() -> str | None:
    """That of the database with the tasks, or `None` if they have a store of their own."""
    named = options().get("store")
    if isinstance(named, str) and named in connections:
        return named
    if named is None or (named == _real_store and _is_testing()):
        return str(DEFAULT_DB_ALIAS)
    return None


def may_have_tables(alias: str) -> bool:
    return bool(router.allow_migrate_model(alias, apps.get_model(LABEL, "Tasks")))


def store() -> Any:
    """What a node or a command makes its own connections from."""
    if (alias := database_alias()) is None:
        return str(options()["store"])
    if not (
        may_have_tables(alias) or "actors_meta" in connections[alias].introspection.table_names()
    ):
        raise ValueError(
            f"a router keeps the app {LABEL!r} out of the database {alias!r}: "
            "allow it there, or name another database as ACTORS['store']"
        )
    return store_in(alias)


def check(**_: object) -> list[Any]:
    try:
        given = imported_options()
        if (alias := database_alias()) is None:
            actors.connect(given["store"])  # which checks it, and connects only when it is used
        elif (vendor := connections[alias].vendor) not in ("sqlite", "postgresql", "mysql"):
            raise ValueError(
                f"the database {alias!r} is {vendor}: name a store, "
                "or the alias of a SQLite, PostgreSQL or MySQL database"
            )
        if given.keys() - {"store"}:
            actors.open_scheduler(**given)  # which opens nothing until it is entered
    except (ImproperlyConfigured, TypeError, ValueError, actors.StoreError) as error:
        return [checks.Error(str(error), obj="settings.ACTORS", id="actors.E001")]
    return []


def _is_testing() -> bool:
    """Django's runner and pytest-django both call `setup_test_environment`, which sets this."""
    state = getattr(sys.modules.get("django.test.utils"), "_TestState", None)
    return hasattr(state, "saved_data")
