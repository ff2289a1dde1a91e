"""What really ran, kept in a file outside the store."""

import json
import time
from typing import NamedTuple
from urllib.parse import quote_plus


class Entry(NamedTuple):
    kind: str  # start, end, or cut for a run that raised or was cancelled
    node: str
    task: str
    key: str
    attempt: int
    due: float
    at: float
    label: str | None


class Ledger:
    def __init__(self, folder, node=None):
        self.node = node
        self._folder = folder
        self._path = folder / "ledger"
        self._path.touch()
        self._entries, self._read_to = [], 0

    def note(self, kind, ctx):
        due = ctx.scheduled_for.timestamp()
        now = time.clock_gettime(time.CLOCK_REALTIME)  # right even on a node with a wrong clock
        entry = kind, self.node, ctx.task_id, ctx.key, ctx.attempt, due, now, ctx.data.get("label")
        with self._path.open("ab", buffering=0) as file:  # one write, so lines never mix
            file.write(json.dumps(entry).encode() + b"\n")

    def read_on(self):
        """The entries that have come since the last look."""
        with self._path.open("rb") as file:
            file.seek(self._read_to)
            *lines, unfinished = file.read().split(b"\n")
            self._read_to = file.tell() - len(unfinished)
        # A kill may tear a line, which the next one then follows.
        return [Entry(*json.loads(line[line.rindex(b"[") :])) for line in lines]

    def find(self, kind, task=None, node=None):
        self._entries += self.read_on()
        return [
            entry
            for entry in self._entries
            if entry.kind == kind and task in (None, entry.task) and node in (None, entry.node)
        ]

    def release(self, task, node="any"):
        (self._folder / quote_plus(f"release-{task}-{node}")).touch()

    def released(self, ctx):
        names = (quote_plus(f"release-{ctx.task_id}-{node}") for node in ("any", self.node))
        return any((self._folder / name).exists() for name in names)
