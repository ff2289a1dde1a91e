"""Moving from one store to another."""

import contextlib
from collections.abc import Callable

from actors._db.urls import database_at
from actors._engine import history
from actors._engine.queries import TaskFilter, TaskQueries
from actors._model.reports import Stats
from actors._model.times import micros
from actors._upgrade.copying import Copying


def copy_store(
    source: str, target: str, *, progress: Callable[[int, int], object] | None = None
) -> Stats:
    """Copy all that `source` holds into the empty store `target`, and return the target's counts.

    Either everything is copied or nothing, and the source is not changed. A store with a live node
    is refused. `progress(done, total)` is called from time to time.
    """
    with (
        contextlib.closing(database_at(source, create=False)) as origin,
        contextlib.closing(database_at(target)) as copy,
    ):
        Copying(origin, copy, progress or (lambda *_: None)).run()
        now = micros(copy.now())
        return copy.read(
            lambda session: Stats(
                TaskQueries(session, now, ()).count(TaskFilter()), history.count(session)
            )
        )
