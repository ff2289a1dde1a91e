"""Retrying and cancelling many jobs at once."""

from abc import ABC
from collections.abc import Callable, Collection
from typing import TypeAlias, Unpack

from actors._api.filters import Filters, checked_filters
from actors._api.submitting import Calls
from actors._db.session import Session
from actors._engine import bulk
from actors._engine.queries import TaskFilter, TaskQueries, any_filter
from actors._tasks.keys import JobId

OnProgress: TypeAlias = Callable[[int, int], object]
Listing: TypeAlias = Callable[[TaskQueries, TaskFilter], list[JobId]]


def _checked(filters: Filters) -> TaskFilter:
    for name, value in filters.items():
        if (
            isinstance(value, str) and not value.strip()
        ):  # An unset variable of a script gives this.
            raise ValueError(f"{name} is empty, and so would match every task: leave it out")
    if not any_filter(wanted := checked_filters(filters)):
        raise ValueError("a change to many jobs needs at least one filter, such as task=")
    return wanted


class BulkCommands(Calls, ABC):
    async def retry_all(
        self,
        *,
        dry_run: bool = False,
        on_progress: OnProgress | None = None,
        **filters: Unpack[Filters],
    ) -> int:
        """Give each failed or retrying job of the matching tasks another attempt, now.

        Return how many that was or, with `dry_run`, would be. It goes in short transactions, after
        each of which `on_progress` gets the jobs done and all jobs. Cut off, it can be repeated.
        """
        wanted = _checked(filters)
        return await self._for_all(bulk.to_retry, bulk.RetryBatch, wanted, dry_run, on_progress)

    async def cancel_all(
        self,
        *,
        dry_run: bool = False,
        on_progress: OnProgress | None = None,
        **filters: Unpack[Filters],
    ) -> int:
        """Remove the matching one-shots, and end the unfinished jobs of the other matching tasks.

        It returns and goes as `retry_all` does. With `root`, it follows a family that is growing.
        """
        wanted = _checked(filters)
        count = await self._for_all(bulk.to_cancel, bulk.CancelBatch, wanted, dry_run, on_progress)
        if wanted.root is not None and not dry_run:
            lacking = list(await self._read(self._lacking))
            rest = bulk.CancelNewcomers((), wanted, lacking)
            while more := await self._change(rest):
                count += more
        return count

    async def _for_all(
        self,
        listing: Listing,
        change: type[bulk.Batch],
        wanted: TaskFilter,
        dry_run: bool,
        on_progress: OnProgress | None,
    ) -> int:
        def query(session: Session) -> tuple[list[JobId], Collection[str]]:
            queries = self._queries(session)
            return listing(queries, wanted), queries.lacking

        jobs, lacking = await self._read(query)
        if dry_run:
            return len(jobs)
        count = 0
        for start in range(0, len(jobs), bulk.BATCH):
            batch = jobs[start : start + bulk.BATCH]
            count += await self._change(change(batch, wanted, lacking))
            if on_progress is not None:
                on_progress(start + len(batch), len(jobs))
        return count
