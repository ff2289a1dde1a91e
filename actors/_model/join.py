"""What is stored for one task with `After`. It is small, so that each ending is constant work."""

from datetime import datetime, timedelta

from msgspec import Struct

from actors._model import entries
from actors._model.transaction import Transaction
from actors._values import EARLIEST, TICK


class Firing(Struct, frozen=True, array_like=True):
    """A complete set of runs of the repeating tasks."""

    due: datetime
    matched: dict[str, datetime] | None = None  # unless all were due then


class Absence(Struct, frozen=True, array_like=True):
    """A repeating task has no runs for these times."""

    since: datetime
    until: datetime
    cause: str


class Join(Struct, omit_defaults=True):
    id: str
    follower: str
    within: timedelta
    always: bool
    repeating: int = 0  # how many of the tasks that it comes after repeat
    one_shots: int = 0
    pending: int = 0  # one-shots that have not ended
    failed: int = 0  # and those that ended badly
    cause: str | None = None  # of the last of those
    has_inputs: bool = False
    done: bool = False  # its follower has finished, so it can be pruned
    absent: dict[str, Absence] = {}
    open: list[tuple[str, datetime]] = []  # a run of each round that is incomplete
    held: list[Firing] = []  # they wait for the one-shots

    @property
    def one_shots_allow(self) -> bool:
        return not self.pending and (self.always or not self.failed)

    def save(self, tx: Transaction) -> None:
        entries.put(tx, join_entry(self.id), entries.encode(self), lasting=not self.done)

    def input_entry(self, task_id: str, due: datetime | None) -> str:
        """That has a copy of a run's result. A one-shot's has no `due`."""
        return entries.entry_id("input", self.id, due and (due - EARLIEST) // TICK, task_id)


def join_entry(join_id: str) -> str:
    return entries.entry_id("join", join_id)


def read_join(tx: Transaction, join_id: str | None) -> Join | None:
    return None if join_id is None else entries.read(tx, join_entry(join_id), Join)
