"""One turn of the store actor: all that the store has to do for its mail."""

from collections.abc import Collection, Sequence

from actors._clock import VirtualClock
from actors._errors import StoreError
from actors._gateway.commit import Commit, Refused
from actors._model.row import Row
from actors._model.rules.dispatch import Capacity
from actors._model.transaction import Change, Step
from actors._tree.messages import Offer
from actors._tree.node import Node
from actors._values import EARLIEST
from actors.core import Question
from actors.stores._contract import Pruned, Pull, Wanted, WriteRefused, Writes

CODE_WAIT = 0.1
"""Seconds for which all other work waits for an import, or for a user's schedule."""

VIRTUAL_CODE_WAIT = 5
"""The same under a virtual clock, where work is meant to take no time."""


class Batch:
    """`work` may run in another thread, so it must change nothing in the tree."""

    # What the mail asks for, beside changes
    offer: Offer | None = None
    kept: Sequence[object] = ()  # flushes, and changes whose time has not come
    pull: tuple[Pull, Capacity] | None = None
    reread: Collection[str] = ()
    probes_errors = False  # a user's store keeps failing, so find out if the content is the cause

    # What has come of it. A failure of the store leaves the rest undone.
    first: Commit | None = None  # the one with the pull, whether or not it succeeded
    refused: Sequence[tuple[Change, Exception]] = ()
    replaced: Sequence[tuple[Change, Commit]] = ()  # with the commits of their fallbacks
    rows: dict[str, Row] | None = None  # of `reread`
    pruned: Pruned | None = None
    pruned_at = EARLIEST
    error: Exception | None = None

    def __init__(self, node: Node) -> None:
        self._node = node
        self._view = node.view()
        self._wait = VIRTUAL_CODE_WAIT if isinstance(node.clock, VirtualClock) else CODE_WAIT
        self.changes: list[Change] = []
        self.askers: dict[int, Question[object]] = {}  # by the ids of their changes
        self.commits: list[Commit] = []

    @property
    def steps(self) -> Sequence[Step]:
        return self.first.steps if self.first else ()

    @property
    def was_cut_short(self) -> bool:
        """Whether so much is due that the pull could not take it all in."""
        pulled = self.first and self.first.pulled
        return bool(self.pull and pulled and pulled.next_at <= self.pull[0].by)

    def undone(self) -> list[Change]:
        done = {id(each) for commit in self.commits for each in (*commit.changes, *commit.steps)}
        done.update(id(change) for change, _ in (*self.refused, *self.replaced))
        return [change for change in (*self.changes, *self.steps) if id(change) not in done]

    def work(self) -> None:
        try:
            if self.changes or self.pull:
                self._write()
            if self.reread:
                self.rows = self._node.gateway.get(self.reread, self._wait)
            self._prune()
        except Exception as error:
            self.error = error

    def _write(self) -> None:
        self.first = Commit(self._node.gateway, self.changes, self._view, self.pull)
        if error := self._try(self.first):
            if not (changes := [*self.changes, *self.steps]):
                raise error
            self._write_apart(changes)

    def _write_apart(self, changes: Sequence[Change]) -> None:
        """Halve what the store refuses until the culprit is alone, so that the rest commits."""
        half = len(changes) // 2
        for part in (changes[:half], changes[half:]):
            if not part or not (error := self._try(Commit(self._node.gateway, part, self._view))):
                continue
            if len(part) > 1:
                self._write_apart(part)
            elif not self._fall_back(part[0], error):
                self.refused = [*self.refused, (part[0], error)]

    def _try(self, commit: Commit) -> Exception | None:
        if error := self._refusal_of(commit):
            return error
        self.commits.append(commit)
        for index, result in enumerate(commit.results):
            if type(result) is Refused and self._fall_back(commit.changes[index], result.error):
                commit.results[index] = None
        return None

    def _fall_back(self, change: Change, error: Exception) -> bool:
        """A fallback is written only if the store takes it right after refusing the change."""
        fallback = change.fallback(error)
        while fallback is not None:
            commit = Commit(self._node.gateway, [fallback], self._view)
            if not self._refusal_of(commit) and commit.results[0] is True:
                self.commits.append(commit)
                self.replaced = [*self.replaced, (change, commit)]
                return True
            fallback = fallback.fallback(error)
        return False

    def _refusal_of(self, commit: Commit) -> Exception | None:
        """Run it, and return the error if its content is at fault. Any other is raised."""
        store = self._node.gateway.store
        try:
            commit.run(wait_for_code=self._wait)
        except Exception as error:
            if store._built_in and store.durable:
                if isinstance(error, WriteRefused) or not isinstance(error, StoreError):
                    return error
            elif self.probes_errors:  # an empty write fails too, if the store is down
                store.update(Wanted(()), lambda found: Writes((), (), (), found.paused_groups))
                return error
            raise
        return None

    def _prune(self) -> None:
        node, tx = self._node, self.commits[-1].tx if self.commits else None
        if tx is not None and self.changes and not tx.notices:
            return  # adding makes nothing to prune
        now = tx.now if tx else node.clock.now()
        if node.should_prune(now):
            self.pruned, self.pruned_at = node.gateway.store.prune(now - node.settings.keep), now
