"""One turn at the store: a batch of changes and, for a node, a pull."""

import functools
import secrets
from collections.abc import Sequence

from actors._db.session import Busy, Demand, Session, Success, WriteRefused
from actors._engine.adding import Add
from actors._engine.applying import Rejected, apply, conclude
from actors._engine.editing import Declare
from actors._engine.finishing import Finish
from actors._engine.pulling import Pull, Pulled, Pulling
from actors._engine.runs import Run
from actors._engine.settling import settle
from actors._engine.steps import SaveSteps
from actors._engine.store import Store
from actors._engine.transaction import Change, NodeView, Transaction
from actors._errors import StoreError
from actors._schedules import After
from actors._tasks.names import without_imports


class Refused:
    """The result of a change that has raised."""

    def __init__(self, error: Exception) -> None:
        self.error = error


class Turn:
    """One transaction, which commits as a whole or else raises from `run`.

    `results` is in the order of the changes. A change that raises is left out, and its result is
    `Refused`. The result is `None` for a success whose job has stopped being plain, and the caller
    must send that one again `by_the_rules`.
    """

    tx: Transaction
    results: list[object]
    pulled: Pulled | None = None

    def __init__(
        self, store: Store, node: NodeView, changes: Sequence[Change], pull: Pull | None = None
    ) -> None:
        self._store = store
        self._node = node
        self._refused: dict[int, Refused] = {}
        self._may_have_added = False
        self.changes = changes
        self.pull = pull
        # The claim number of each try. Only the last try's runs are known.
        self.claims: list[int] = []
        self.pulling: Pulling | None = None

    def run(self) -> None:
        database = self._store.database
        size = sum(len(each.ids()) for each in self.changes if isinstance(each, Add))
        size += len(self.changes) + (self.pull.size if self.pull else 0)
        write = functools.partial(
            database.write, self._work, size=size, wait_for_locks=self._node.wait_for_locks
        )
        while True:
            try:
                without_imports(write)
                break
            except Rejected as rejected:
                self._refused[rejected.index] = Refused(rejected.error)
            except StoreError as error:
                if self._may_have_added and not isinstance(error, WriteRefused | Busy):
                    raise StoreError(f"{error}. The add may or may not have happened") from error
                raise
        if self.tx.changes_groups:
            database.wait_for_claims()

    def _work(self, session: Session) -> None:
        self.recorded: list[tuple[Run, Success]] = []  # The successes that no rule has seen.
        self.results = [self._refused.get(index) for index in range(len(self.changes))]
        if self.pull is None and len(self.changes) == 1 and self._add_new(session):
            return
        tx = self.tx = Transaction(self._store, session, self._node)
        successes, others = dict[int, tuple[Run, Success]](), dict[int, Change]()
        saves = dict[int, SaveSteps]()
        limited = []  # The results that free a place in a limit.
        for index, change in enumerate(self.changes):
            if isinstance(change, Finish):
                if change.lease.limits:
                    limited.append(index)
                if (success := change.as_success()) and (
                    session.exchanges_calls or not success.actor
                ):
                    successes[index] = change.lease, success  # type: ignore[assignment]
                    continue
            if index in self._refused:
                continue
            if type(change) is SaveSteps and change.is_plain:
                saves[index] = change
            else:
                others[index] = change
        if limited and not tx.lock_limits():  # The lock for limits must be taken before any other.
            for index in limited:
                others.pop(index, None)
                successes.pop(index, None)
                self.results[index] = Refused(Busy("another node has locked the limits"))
        if saves:
            others = self._save_steps(saves) | others
        for index, result in apply(tx, others).items():
            self.results[index] = Refused(result) if isinstance(result, Busy) else result
        if self.pull is None:
            self._exchange(successes, None)
            conclude(tx)
            return
        self.claims.append(secrets.randbits(62) + 1)
        self.pulling = Pulling(tx, self.pull, self.claims[-1], self.recorded)
        self.pulled = self.pulling.run(functools.partial(self._exchange, successes))

    def _add_new(self, session: Session) -> bool:
        """Try the fast path for a single add, and return whether it worked.

        The rules run as if the task were new, and the statement that inserts it checks that it is.
        """
        [change] = self.changes
        if not isinstance(change, Add) or type(change) is Declare or len(change.additions) != 1:
            return False
        if (
            self._refused
            or (addition := change.additions[0]).actor
            or type(addition.schedule) is After
        ):
            return False
        tx = self.tx = Transaction(self._store, session, self._node)
        tx.assume_absent(addition.id)
        try:
            result = change.apply(tx)
        except Exception:  # The add may be valid for an existing task, so the slow path decides.
            return False
        settle(tx, task := tx.require(addition.id))
        self._may_have_added = session.adds_without_transaction
        added = session.add_new(task, next(iter(tx.jobs(task)), None))
        self._may_have_added = False
        if added:
            self.results[0] = result
            tx.forget()
        return added

    def _save_steps(self, saves: dict[int, SaveSteps]) -> dict[int, Change]:
        """Save steps in SQL. Return the changes left to the rules, as when a job is locked."""
        rows = [
            (index, each.lease.claim, row) for index, each in saves.items() for row in each.unsaved
        ]
        missed = {rows[at][0] for at in self.tx.session.save_steps([row[1:] for row in rows])}
        for index in saves.keys() - missed:
            self.results[index] = True
        return {index: saves[index] for index in sorted(missed)}

    def _exchange(
        self, successes: dict[int, tuple[Run, Success]], demand: Demand | None
    ) -> Sequence[object]:
        if not (successes or demand):
            return ()
        tx = self.tx
        demand = demand or Demand(tx.at_once)
        missed, claimed, has_ready = tx.session.exchange([s for _, s in successes.values()], demand)
        tx.has_ready |= has_ready
        recorded = [index for at, index in enumerate(successes) if at not in missed]
        for index in recorded:
            self.results[index] = True
        self.recorded[:] = [successes[index] for index in recorded]
        tx.released += [run.limits for run, _ in self.recorded if run.limits]
        return claimed
