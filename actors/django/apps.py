"""What installing the app sets up."""

import importlib.util
import sqlite3
from typing import Any

from django.apps import AppConfig
from django.conf import settings
from django.core import checks
from django.db.backends.signals import connection_created
from django.db.models.signals import pre_migrate

from actors import _values as values
from actors.django import _links, _settings

# This is set on import, since a module of models may make a schedule before any app is ready.
values.project_time = lambda: (settings.TIME_ZONE, not settings.USE_TZ)


class ActorsConfig(AppConfig):
    name = "actors.django"
    label = _settings.LABEL
    verbose_name = "Actors"

    def ready(self) -> None:
        _settings.note_real_store()
        checks.register(_settings.check)
        checks.register(_links.check, checks.Tags.urls)
        # The store is prepared before the migrations, so that they can enqueue tasks and
        # `--run-syncdb` finds the tables.
        pre_migrate.connect(_prepare_store, sender=self)
        connection_created.connect(_share_sqlite_with_worker)
        if importlib.util.find_spec("django.tasks"):
            from django.tasks import Task

            from actors._tasks.names import adapters
            from actors.django._adapter import function_for

            adapters.register(Task, function_for)


def _prepare_store(using: str, **_: object) -> None:
    from actors.django._client import prepare

    prepare(using)


def _share_sqlite_with_worker(connection: Any, **_: object) -> None:
    if connection.vendor != "sqlite" or connection.alias != _settings.database_alias():
        return
    if "transaction_mode" not in connection.settings_dict["OPTIONS"]:
        # A deferred transaction that has read fails at its first write if a worker wrote between.
        connection.transaction_mode = "IMMEDIATE"
    if sqlite3.sqlite_version_info < (3, 51, 3):
        # In these versions an automatic checkpoint can lose a commit. The worker makes safe
        # checkpoints instead.
        connection.connection.execute("PRAGMA wal_autocheckpoint = 0")
