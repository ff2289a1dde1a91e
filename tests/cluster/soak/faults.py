"""What goes wrong in a soak. Each fault returns whether it has really struck."""

import contextlib
import sqlite3
import time
from pathlib import Path
from typing import NamedTuple

from tests.cluster.harness import SHORT_LEASE, until
from tests.cluster.soak.workload import NARROW

PARTS = ["store", "limiter", "timer", "leases", "events", "groups"]
CRASHES = [f"crash_{actor}" for actor in (*PARTS, "group", "task")]
# Silence takes longest to get over, so it comes first.
ON_A_SERVER = ["silence", "kill", "freeze", "restart_server", "cut", "cut_at_commit"]
ON_A_FILE = ["kill", "freeze", "hold_the_lock"]
IN_A_WRITE = ["freeze_in_a_write", "kill_in_a_write"]

LOCKS = Path("/proc/locks")  # Linux only
WRITE_LOCK_BYTE = "120"
"""Of the -shm file: see https://sqlite.org/walformat.html."""

TRAP_SECONDS = 3


class Victim(NamedTuple):
    """A node, by its place, and a task that it has just started."""

    place: int
    task: str


class Faults:
    def __init__(self, nodes, server, url, random, *, briefly):
        self._nodes, self._server, self._url, self._random = nodes, server, url, random
        self._briefly = briefly
        self._outer = ON_A_SERVER if server else ON_A_FILE + (IN_A_WRITE if LOCKS.exists() else [])
        self.kinds = self._outer + CRASHES

    def series(self, count):
        """Each fault from outside comes three times as often as the crash of each actor."""
        deck, series = self._outer * 3 + CRASHES, []
        while len(series) < count:
            series += self._random.sample(deck, len(deck))
        return series[:count]

    def strike(self, kind, victim):
        if kind in CRASHES:
            return self._crash(victim, kind.removeprefix("crash_"))
        return getattr(self, kind)(victim)

    # Of a process

    def kill(self, victim):
        self._nodes.replace(victim.place)
        return True

    def freeze(self, victim):
        self._process(victim).freeze()
        self._last(0.5, 1.5, briefly=1.1)
        self._process(victim).thaw()
        return True

    def _crash(self, victim, actor):
        group = self._random.choice(["default", NARROW.name])
        name = {"group": group, "task": victim.task}.get(actor, actor)
        process = self._process(victim)
        before = len(process.output)
        process.send(name)
        crashed, missed = f"{name} was crashed by a test", f"found no actor {name!r}"
        until(lambda: any(text in process.output[before:] for text in (crashed, missed)))
        return crashed in process.output[before:]

    # Of a server, and of the way to it

    def restart_server(self, _):
        self._server.restart()
        return True

    def cut(self, victim):
        return self._for_a_while(victim, self._proxy(victim).cut)

    def silence(self, victim):
        return self._for_a_while(victim, self._proxy(victim).silence)

    def _for_a_while(self, victim, break_connections):
        broken = break_connections()
        self._last(0, 1.5)
        self._proxy(victim).mend()
        return bool(broken)

    def cut_at_commit(self, victim):
        # By what it writes, since a statement that has been prepared is sent without its text.
        value = self._random.choice(["running", "succeeded"])
        trap = self._proxy(victim).cut_at_commit(value, self._random.choice(["lost", "unanswered"]))
        return trap.sprung.wait(TRAP_SECONDS)

    # Of SQLite's write lock

    def hold_the_lock(self, _):
        path = self._url.removeprefix("sqlite:///")
        with contextlib.closing(sqlite3.connect(path, timeout=40)) as connection:
            connection.execute("BEGIN IMMEDIATE")
            self._last(0, 3)  # also past the 5 s for which a change waits
        return True

    def freeze_in_a_write(self, victim):
        if caught := self._catch_in_a_write(self._process(victim)):
            self._last(0.5, 3, briefly=1.1)
            self._process(victim).thaw()
        return caught

    def kill_in_a_write(self, victim):
        return self._catch_in_a_write(self._process(victim)) and self.kill(victim)

    def _catch_in_a_write(self, process):
        """Leave it frozen with the write lock, if it takes that soon."""
        deadline = time.monotonic() + TRAP_SECONDS
        while time.monotonic() < deadline:
            if holds_the_write_lock(process):
                process.freeze()
                if holds_the_write_lock(process):
                    return True
                process.thaw()
            time.sleep(0.001)
        return False

    def _last(self, shortest, longest, *, briefly=0.25):
        leases = briefly if self._briefly else self._random.uniform(shortest, longest)
        time.sleep(leases * SHORT_LEASE)

    def _process(self, victim):
        return self._nodes.processes[victim.place]

    def _proxy(self, victim):
        return self._nodes.proxies[victim.place]


def holds_the_write_lock(process):
    locks = (line.split()[-5:] for line in LOCKS.read_text().splitlines())
    wanted = "WRITE", str(process.pid), WRITE_LOCK_BYTE
    return any((mode, pid, first_byte) == wanted for mode, pid, _, first_byte, _ in locks)
