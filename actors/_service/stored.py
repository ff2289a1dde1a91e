"""Reading the declared tasks from a store, without importing their code."""

import functools
from typing import NamedTuple

from actors import Command, Schedule, connect
from actors._api.describing import declared_values
from actors._api.queries import Queries
from actors._db.session import Outdated, Session
from actors._engine.definitions import Definitions
from actors._engine.holds import Hold
from actors._engine.queries import TaskFilter
from actors._engine.views import read_views
from actors._service.paths import sqlite_file


class StoredTask(NamedTuple):
    id: str
    command: Command | None
    schedule: Schedule  # The schedule as it was declared, before any edit.
    retired: bool
    edited: list[str]


async def stored_tasks(source: Queries, app: str) -> list[StoredTask]:
    """Return the tasks that this app has declared, oldest first."""
    packing = source._store.packing

    def read(session: Session) -> list[StoredTask]:
        ids = source._queries(session).find(TaskFilter(declared=True))
        views = read_views(session, ids, Definitions(packing, None)).values()
        return [
            StoredTask(
                view.row.id,
                view.definition.code.target if view.definition.code.is_command else None,
                declared_values(view.row, packing).get("schedule", view.schedule),
                bool(view.row.holds & Hold.RETIRED),
                (view.row.edited or "").split(),
            )
            for view in sorted(views, key=lambda view: view.row.added)
            if view.row.app == app
        ]

    return await source._read(read)


def peek_at(store: str, app: str) -> list[StoredTask]:
    """Return `stored_tasks`, or none if the store would first have to be created or upgraded."""
    if (file := sqlite_file(store)) is not None and not file.exists():
        return []
    with connect(store, create=False) as client:
        try:
            client._async._opening.open()
        except Outdated:
            return []
        return client._call(functools.partial(stored_tasks, client._async, app))
