"""The setting `ACTORS`, and the store that it stands for."""

import sys
from collections.abc import Mapping
from typing import Any

from django.conf import settings
from django.core import checks
from django.core.exceptions import ImproperlyConfigured
from django.db import DEFAULT_DB_ALIAS, connections

import actors
from actors.django._urls import url_of

_real_store: object = None


def options() -> dict[str, Any]:
    given = getattr(settings, "ACTORS", {})
    if not isinstance(given, Mapping):
        raise ImproperlyConfigured(
            f"ACTORS must be a dict of the scheduler's options, not a {type(given).__name__}"
        )
    return dict(given)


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


def store() -> str:
    """The URL for a node's own connections."""
    alias = database_alias()
    return str(options()["store"]) if alias is None else url_of(connections[alias])


def check(**_: object) -> list[Any]:
    try:
        given = options()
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
    """Django's runner and pytest-django both call `setup_test_environment`, which adds this."""
    return hasattr(sys.modules.get("django.core.mail"), "outbox")
