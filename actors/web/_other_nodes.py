"""The runs of other nodes, which show only in the store's history."""

from actors import Outcome, RunRecord
from actors.web._console import Console

RUNS_A_PAGE = 50
MOST_RUNS = 1000
"""In one look. Older ones are passed over."""


class OtherNodes:
    """Looks at the history again and again, and tells what is new each time."""

    def __init__(self, console: Console) -> None:
        self._source = console.source
        self._node = console.node
        self._seen: set[RunRecord] | None = None

    async def new_runs(self) -> list[RunRecord]:
        """Oldest first. The first look only marks the place."""
        page = await self._source.history(limit=RUNS_A_PAGE)
        runs, seen = list(page), self._seen
        if seen is None:
            self._seen = set(runs)
            return []
        while page.next and seen.isdisjoint(page) and len(runs) < MOST_RUNS:
            runs += (page := await self._source.history(limit=RUNS_A_PAGE, cursor=page.next))
        self._seen = set(runs)
        # On PostgreSQL, a run that commits late can turn up behind one that was seen.
        end = max((at for at, run in enumerate(runs) if run in seen), default=len(runs))
        return [run for run in reversed(runs[:end]) if run not in seen and self._is_foreign(run)]

    def _is_foreign(self, run: RunRecord) -> bool:
        # A lost run is an event of the node that finds it.
        return self._node is None or (run.node != self._node and run.outcome is not Outcome.LOST)
