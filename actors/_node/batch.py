"""One turn of the store actor: all that the store has to do for its mail."""

import contextlib
import time
from collections.abc import Collection, Sequence
from typing import NamedTuple

from msgspec import Struct

from actors._clock import VirtualClock
from actors._db.session import Busy, Session, TimedOut, WriteRefused
from actors._engine.definitions import Definitions
from actors._engine.finishing import Finish
from actors._engine.pruning import PRUNE_STEP, Pruned, Pruning
from actors._engine.pulling import Pull
from actors._engine.transaction import Change
from actors._engine.turn import Refused, Turn
from actors._engine.views import TaskView, read_views
from actors._errors import StoreError
from actors._model.times import micros, span
from actors._node.messages import Offer
from actors._node.node import Node
from actors._values import EARLIEST
from actors.core import Question

CODE_WAIT = 0.1
"""Seconds for which all other work waits for an import, or for a user's schedule."""

VIRTUAL_CODE_WAIT = 5
"""Replaces `CODE_WAIT` under a virtual clock, where work is meant to take no time."""

TIMEOUTS_BEFORE_FALLBACK = 3
"""A statement that the server cuts off is blamed on its content only when that keeps happening."""


class Postponed(Struct, frozen=True):
    """A change that failed even when written alone. It is retried alone, so it delays no other."""

    change: Change
    asker: Question[object] | None
    until: float
    error: Exception
    timeouts: int = 0


class Failure(NamedTuple):
    change: Change
    error: Exception
    seconds: float  # How long the try has taken.


class Batch:
    """The store actor's mail, sorted by kind, and the outcome of writing it.

    `work` may run in another thread, so it must change nothing in the tree.
    """

    # What the mail asks for, beside changes
    offer: Offer | None = None
    pull: Pull | None = None
    # Flushes to answer after the turn, and postponed changes that are not yet due.
    held_back: Sequence[object] = ()
    reread: Collection[str] = ()

    # The outcome. If the store fails, the later fields stay unset.
    pulling: Turn | None = None  # The last turn that had the pull, whether or not it succeeded.
    pull_error: Exception | None = None
    views: dict[str, TaskView] | None = None  # The tasks that `reread` has asked for.
    pruned: Pruned | None = None
    pruned_at = EARLIEST
    error: Exception | None = None
    started_calls = False

    def __init__(self, node: Node) -> None:
        self._node = node
        self._view = node.view()
        self.changes: list[Change] = []
        self.postponed: dict[int, Postponed] = {}  # This and `askers` are keyed by `id(change)`.
        self.askers: dict[int, Question[object]] = {}
        self.turns: list[Turn] = []
        self.failures: list[Failure] = []
        # Each refused change, with the turn that wrote its fallback.
        self.replaced: list[tuple[Change, Turn]] = []
        # Claims that may have committed without this node getting their runs.
        self.claims: list[int] = []

    @property
    def is_behind(self) -> bool:
        """Whether so much is due, or so much is to prune, that the next turn follows at once."""
        pulled = self.pulling and self.pulling.pulled
        return bool(pulled and pulled.is_behind) or bool(self.pruned and self.pruned.has_more)

    def unwritten(self) -> list[Change]:
        done = {id(change) for turn in self.turns for change in turn.changes}
        done.update(id(change) for change, *_ in (*self.failures, *self.replaced))
        everything = (*self.changes, *(each.change for each in self.postponed.values()))
        return [change for change in everything if id(change) not in done]

    def work(self) -> None:
        node, background = self._node, self._node.background
        try:
            if self.pull and background.calls:
                background.wait(
                    VIRTUAL_CODE_WAIT if isinstance(node.clock, VirtualClock) else CODE_WAIT
                )
            started = background.started
            if self.changes or self.pull:
                self._write()
            for each in self.postponed.values():
                self._write_changes([each.change])
            if self.reread:
                self.views = node.store.database.read(self._read)
            self.started_calls = background.started != started
            self._prune()
        except Exception as error:
            self.error = error

    def _read(self, session: Session) -> dict[str, TaskView]:
        store = self._node.store
        return read_views(session, self.reread, Definitions(store.packing, store.code))

    def _write(self) -> None:
        began = time.monotonic()
        if (error := self._try_turn(self.changes, self.pull)) and self.changes:
            if self.pull is None:
                self._split(self.changes, error, began)
            else:
                self._write_changes(self.changes)
                error = self._try_turn((), self.pull)
        self.pull_error = error if self.pull else None

    def _write_changes(self, changes: Sequence[Change]) -> None:
        began = time.monotonic()
        if error := self._try_turn(changes):
            self._split(changes, error, began)

    def _split(self, changes: Sequence[Change], error: Exception, began: float) -> None:
        """Halve what the store refuses until the culprit is alone, so that the rest commits."""
        if half := len(changes) // 2:
            self._write_changes(changes[:half])
            self._write_changes(changes[half:])
        elif not self._fall_back(changes[0], error):
            self.failures.append(Failure(changes[0], error, time.monotonic() - began))

    def _try_turn(self, changes: Sequence[Change], pull: Pull | None = None) -> Exception | None:
        """Run one turn. Return the error if the store refuses its content."""
        turn = Turn(self._node.store, self._view, changes, pull)
        if pull is not None:
            self.pulling = turn
        if error := self._run_turn(turn):
            return error
        self.turns.append(turn)
        for index, result in enumerate(turn.results):
            if type(result) is Refused and self._fall_back(changes[index], result.error):
                turn.results[index] = True
        return None

    def _fall_back(self, change: Change, error: Exception) -> bool:
        """Write a simpler form of a refused change, and return whether that worked.

        If the store refuses the fallback too, the change's content was probably not at fault.
        """
        earlier = self.postponed.get(id(change))
        timeouts = earlier.timeouts + 1 if earlier else 1
        if type(error) is Busy or (type(error) is TimedOut and timeouts < TIMEOUTS_BEFORE_FALLBACK):
            return False
        fallback = change.fallback(error)
        while fallback is not None:
            turn = Turn(self._node.store, self._view, [fallback])
            if not self._run_turn(turn) and turn.results[0] is True:
                self.turns.append(turn)
                self.replaced.append((change, turn))
                return True
            fallback = fallback.fallback(error)
        return False

    def _run_turn(self, turn: Turn) -> Exception | None:
        """Run the turn. Return an error that its content caused, and raise any other."""
        try:
            turn.run()
        except Exception as error:
            if isinstance(error, WriteRefused | Busy) or not isinstance(error, StoreError):
                self.claims += turn.claims[:-1]
                return error
            self.claims += turn.claims
            raise
        self.claims += turn.claims[:-1]
        return None

    def _prune(self) -> None:
        node, status = self._node, self._node.store_status
        ended = sum(type(change) is Finish for change in self.changes)
        if self.changes and not (ended or self.pull or self.held_back):
            return  # Adding tasks leaves nothing to prune.
        status.unpruned += ended
        if node.should_prune(now := node.clock.now(), before_read=bool(self.held_back)):
            cutoff, failed_cutoff = (micros(now) - span(each) for each in node.settings.retention)
            database = node.store.database
            # The step keeps up with the runs, however many of them a turn ends.
            step = max(PRUNE_STEP, 2 * (ended if database.durable else status.unpruned))
            pruning = Pruning(cutoff, failed_cutoff, step, capped=not database.durable)
            with contextlib.suppress(Busy):
                self.pruned, self.pruned_at = (
                    database.write(pruning.take_step, wait_for_locks=False),
                    now,
                )
