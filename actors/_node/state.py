"""What outlives the restarts of actors. Each part has one writer, which its docstring names."""

import os
from collections import Counter
from collections.abc import Collection, Sequence

import trio

from actors._engine.runs import Run
from actors._node.messages import Usage
from actors._values import EARLIEST
from actors.core import Question


class Tokens:
    """The tokens in use.

    The limiter writes this, and would exceed the limit after a restart if it kept the counts
    itself.
    """

    def __init__(self) -> None:
        self.out = 0
        self.by_group = Counter[str]()
        self.processes = 0
        self.elsewhere = Usage()  # What the workers that this node has replaced are still using.
        self.ever_taken = 0
        self.offered = False
        self.apart_until = EARLIEST  # No other job with `Mode.APART` starts before this time.

    def take(self, runs: Collection[Run]) -> None:
        self.offered = False
        self.by_group.update([run.group for run in runs])
        self.processes += sum([run.pooled for run in runs])
        self.out += len(runs)
        self.ever_taken += len(runs)

    def give_back(self, runs: Collection[Run]) -> None:
        self.out -= len(runs)
        self.by_group -= Counter([run.group for run in runs])
        self.processes -= sum([run.pooled for run in runs])


class Mode:
    """Whether the node has opened, and is active, in standby or in `run_due`.

    The scheduler writes this.
    """

    def __init__(self) -> None:
        self.opened = False
        self.start_cutoff = EARLIEST  # Nothing that is due later may start.
        self.since = EARLIEST  # When `start_cutoff` last moved forward.


class Membership:
    """Who this node is to the others, and whether it may hold runs.

    The leases actor writes this.
    """

    def __init__(self) -> None:
        self.identity = new_identity()
        self.started_at = EARLIEST
        self.safe_until: dict[str, float] = {}
        """For each identity, the monotonic time until which no other node will take its runs."""
        self.has_lease = True
        self.problems: Sequence[str] = ()  # The mistakes in the service's files, for dashboards.
        self.since = EARLIEST  # When the node last regained its lease.
        self.to_retire: Collection[str] = ()  # Tasks to retire once no other node declares them.


class StoreStatus:
    """The store's health and the progress of pruning. The store actor writes this."""

    def __init__(self) -> None:
        self.fault: str | None = None
        self.pruned_at = EARLIEST
        self.unpruned = 0  # How many runs have ended since `pruned_at`.
        self.is_pruning = False
        # Claims whose answer was lost, and until what monotonic time to look for each.
        self.lost_claims: dict[int, float] = {}


class Startup:
    """The steps of opening. Each happens once."""

    def __init__(self) -> None:
        self.joined: Question[None] = Question(None)
        self.declared = trio.Event()
        self.plugins_started: Question[None] = Question(None)


def new_identity() -> str:
    return os.urandom(8).hex()
