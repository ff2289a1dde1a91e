"""The store's tables, named here so that `flush` empties them with all the others.

The store makes and upgrades them itself, so there are no migrations. To the ORM, and so to
`dumpdata`, they look empty.
"""

from typing import Any

from django.db import models

from actors._db.tables import CONTENT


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


for _table in CONTENT:
    _meta = type("Meta", (_Table.Meta,), {"db_table": _table.name})
    type(
        _table.name.removeprefix("actors_").title(),
        (_Table,),
        {"Meta": _meta, "__module__": __name__},
    )
