"""The store's tables, named here so that `flush` empties them with all the others.

The store makes and upgrades them itself, so there are no migrations. To the ORM, and so to
`dumpdata`, they look empty.
"""

from typing import Any

from django.db import models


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


class Tasks(_Table):
    class Meta(_Table.Meta):
        db_table = "actors_tasks"


class Runs(_Table):
    class Meta(_Table.Meta):
        db_table = "actors_runs"


class PausedGroups(_Table):
    class Meta(_Table.Meta):
        db_table = "actors_paused_groups"
