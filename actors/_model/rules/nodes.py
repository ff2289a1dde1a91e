"""What is noted of nodes beside their check-ins: that they died, and what they could not load."""

from collections.abc import Collection, Sequence
from datetime import datetime

from msgspec import Struct

from actors._model import entries
from actors._model.transaction import Change, Transaction

DEATHS = entries.entry_id("nodes", "dead")
PROBLEMS = entries.entry_id("nodes", "problems")

MAX_NOTED = 100


class Death(Struct, frozen=True):
    name: str
    started_at: datetime
    last_seen: datetime
    expires_at: datetime


class Problems(Struct, frozen=True):
    """What is wrong in the files of one node. A later node of that name has another start."""

    name: str
    started_at: datetime
    texts: Sequence[str]


class NoteDeaths(Change, frozen=True):
    deaths: Sequence[Death]

    def ids(self) -> Collection[str]:
        return (DEATHS,)

    def apply(self, tx: Transaction) -> None:
        known = entries.read(tx, DEATHS, list[Death]) or []
        deaths = list(dict.fromkeys([*known, *self.deaths]))
        entries.put(tx, DEATHS, entries.encode(deaths[-MAX_NOTED:]), lasting=False)


class NoteProblems(Change, frozen=True):
    problems: Problems

    def ids(self) -> Collection[str]:
        return (PROBLEMS,)

    def apply(self, tx: Transaction) -> None:
        known = entries.read(tx, PROBLEMS, list[Problems]) or []
        others = [each for each in known if each.name != self.problems.name]
        noted = [each for each in [*others, self.problems] if each.texts]
        entries.put(tx, PROBLEMS, entries.encode(noted[-MAX_NOTED:]), lasting=bool(noted))
