"""Samples, and what follows from them."""

import statistics
from dataclasses import dataclass

from tests.benchmarks.contenders import BEST_PEER, OURS, Contender
from tests.benchmarks.workload import Figure


@dataclass(frozen=True)
class Comparison:
    figure: Figure
    samples: dict[Contender, list[float]]

    @property
    def peers(self):
        return [contender for contender in self.samples if contender != OURS]

    @property
    def rival(self):
        """The peer that the target names, if it names one."""
        named = self.figure.target and self.figure.target.peer
        best = max if self.figure.higher_is_better else min
        return best(self.peers, key=self.median, default=named) if named == BEST_PEER else named

    def median(self, contender):
        return statistics.median(self.samples[contender])

    def ratio(self, peer):
        """Ours over the peer's. `None` if that is zero, as memory can be at a small scale."""
        return self.median(OURS) / theirs if (theirs := self.median(peer)) else None

    def met(self):
        """`None` without a target, or without the peer that the target names."""
        target, rival = self.figure.target, self.rival
        if target is None or (rival and rival not in self.samples):
            return None
        ours = self.median(OURS)
        bound = target.bound * (self.median(rival) if rival else 1)
        return ours >= bound if self.figure.higher_is_better else ours <= bound


@dataclass(frozen=True)
class Result:
    title: str
    comparisons: list[Comparison]
