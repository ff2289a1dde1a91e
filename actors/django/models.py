"""Stand-in models for the store's tables, so that `flush` empties them with all the others.

The store creates and upgrades the tables itself, so there are no migrations. To the ORM, and so to
`dumpdata`, they look empty. The model for the tasks carries the dashboard's two permissions.
"""

from typing import Any

from django.db import models

from actors._db.tables import CONTENT
from actors.django import _settings


class _NoRows(models.Manager):
    def get_queryset(self) -> Any:
        return super().get_queryset().none()


class _Table(models.Model):
    id = models.IntegerField(primary_key=True)
    objects = _NoRows()

    class Meta:
        abstract = True
        base_manager_name = "objects"
        default_permissions = ()


def _is_store(connection: Any) -> bool:
    return bool(connection.alias == _settings.database_alias())


_OPTIONS: dict[str, dict[str, object]] = {
    "actors_tasks": {"default_permissions": ("view", "change"), "verbose_name_plural": "tasks"}
}

for _table in CONTENT:
    _meta = type("Meta", (_Table.Meta,), {"db_table": _table.name, **_OPTIONS.get(_table.name, {})})
    _model: Any = type(
        _table.name.removeprefix("actors_").title(),
        (_Table,),
        {"Meta": _meta, "__module__": __name__},
    )
    # Otherwise `migrate --run-syncdb` would make these stand-ins in every other database.
    _model._meta.can_migrate = _is_store
