"""Moving from one store to another."""

import contextlib
from collections.abc import Callable

from actors._model.enums import Outcome, Status
from actors._model.reports import Stats
from actors.stores._contract import Lacking, Store
from actors.stores._copy.sources import CustomSource, SqlSource
from actors.stores._copy.targets import Progress, fill, require_no_node
from actors.stores._sql.store import SqlStore
from actors.stores._urls import store_for


def copy_store(
    source: str | Store,
    target: str | Store,
    *,
    progress: Callable[[int, int], object] | None = None,
) -> Stats:
    """Copy all that `source` holds into the empty store `target`, and return the target's counts.

    It copies everything or nothing, and leaves the source as it is. A store with a live node is
    refused. `progress` is called now and then with the steps done, and the steps in all.
    """
    with (
        contextlib.closing(store_for(source, create=False)) as origin,
        contextlib.closing(store_for(target)) as copy,
    ):
        return _copy(origin, copy, progress or (lambda *_: None))


def _copy(origin: Store, target: Store, progress: Progress) -> Stats:
    origin._open_unchanged()
    source = SqlSource(origin) if isinstance(origin, SqlStore) else CustomSource(origin)
    size = source.size()
    require_no_node(origin, "source")
    fill(target, source, size, progress)
    stats = target.count(target.now(), Lacking())
    return Stats(
        {status: stats.tasks.get(status, 0) for status in Status},
        {outcome: stats.runs.get(outcome, 0) for outcome in Outcome},
    )
