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
    """The limiter's. Its own memory would not hold the limit over its restart."""

    def __init__(self) -> None:
        self.out = 0
        self.by_group = Counter[str]()
        self.processes = 0
        self.elsewhere = Usage()
        self.ever_taken = 0
        self.offered = False
        self.apart_until = EARLIEST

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
    """The scheduler's: whether it has opened, and is active, in standby or in `run_due`."""

    def __init__(self) -> None:
        self.opened = False
        self.start_cutoff = EARLIEST  # nothing that is due later may start
        self.since = EARLIEST  # when that last moved on


class Membership:
    """The leases actor's: who this node is to the others, and whether it may hold runs."""

    def __init__(self) -> None:
        self.identity = new_identity()
        self.started_at = EARLIEST
        self.safe_until: dict[str, float] = {}
        """By identity: the monotonic time until which no other node takes its runs."""
        self.has_lease = True
        self.problems: Sequence[str] = ()  # What is wrong in its files, for the dashboards.
        self.since = EARLIEST  # when it last got one again
        self.to_retire: Collection[str] = ()  # Other nodes still declare these tasks.


class StoreStatus:
    """The store actor's."""

    def __init__(self) -> None:
        self.fault: str | None = None
        self.pruned_at = EARLIEST
        self.unpruned = 0  # How many runs have ended since then.
        self.is_pruning = False
        self.lost_claims: dict[int, float] = {}  # Each is looked for until this monotonic time.


class Startup:
    """The steps of opening. Each happens once."""

    def __init__(self) -> None:
        self.joined: Question[None] = Question(None)
        self.declared = trio.Event()
        self.plugins_started: Question[None] = Question(None)


def new_identity() -> str:
    return os.urandom(8).hex()
