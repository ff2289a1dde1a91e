"""What a module in `workloads/` declares, in a list named `WORKLOADS`."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from tests.benchmarks.contenders import OURS, Contender


@dataclass(frozen=True)
class Target:
    """A bound on our median: a multiple of a peer's, or without a peer, in the figure's unit."""

    bound: float
    peer: Contender | None = None


@dataclass(frozen=True)
class Figure:
    key: str
    label: str
    unit: str
    target: Target | None = None
    higher_is_better: bool = False
    charted: bool = True
    """Whether the chart shows it, provided that a peer has it too."""
    of: Contender = OURS
    """Which of `OUR_SIDE` it judges."""


def no_setup(size):
    return contextlib.nullcontext({})


@dataclass(frozen=True)
class Workload:
    title: str
    """`{size}` in it stands for the size."""
    size: int
    measures: Mapping[Contender, Callable]
    """Top-level functions, or partials of them with keywords, each called in a fresh process.

    They take `size` and return a number for the key of each figure that concerns them. If they also
    return `answers`, those must be the same for all. The working directory is empty, and is removed
    afterwards.
    """
    figures: Sequence[Figure]
    setup: Callable = no_setup
    """From the size to a context manager around all rounds, which yields more keywords."""
    rounds: int | None = None
    """The most that it takes, whatever `--rounds` says."""

    def scaled_size(self, scale):
        return max(1, round(self.size * scale))

    def title_at(self, scale):
        return self.title.format(size=f"{self.scaled_size(scale):,}")
