"""What installing the app sets up."""

import importlib.util
from typing import Any

from django.apps import AppConfig
from django.core import checks
from django.db.backends.signals import connection_created
from django.db.models.signals import pre_migrate

from actors.django import _settings


class ActorsConfig(AppConfig):
    name = "actors.django"
    label = "trio_actors"  # "actors" is a likely label for an app of the project's own
    verbose_name = "Actors"

    def ready(self) -> None:
        _settings.note_real_store()
        checks.register(_settings.check)
        # Before the migrations, so that they can enqueue, and `--run-syncdb` finds the tables.
        pre_migrate.connect(_prepare_store, sender=self)
        connection_created.connect(_queue_for_write_lock)
        if importlib.util.find_spec("django.tasks"):
            from django.tasks import Task

            from actors._tasks.names import adapters
            from actors.django._adapter import function_for

            adapters.register(Task, function_for)


def _prepare_store(using: str, **_: object) -> None:
    from actors.django._client import prepare

    prepare(using)


def _queue_for_write_lock(connection: Any, **_: object) -> None:
    """A deferred transaction that has read fails at its first write if a worker wrote between."""
    if (
        connection.vendor == "sqlite"
        and connection.alias == _settings.database_alias()
        and "transaction_mode" not in connection.settings_dict["OPTIONS"]
    ):
        connection.transaction_mode = "IMMEDIATE"
