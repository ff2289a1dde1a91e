"""The processes that belong to a run. Only Linux shows them; elsewhere there is just the group.

A run's guard runs this file as a script if the scheduler dies, so it imports nothing of ours.
"""

import contextlib
import os
import signal
import sys
from collections.abc import Iterator
from typing import NamedTuple

MARK = "ACTORS_PROCESS_GROUP"
"""A variable that a process still has once it is in a group of its own, as under `timeout`."""


class Process(NamedTuple):
    pid: int
    started: int  # tells it from a later one with the same number
    name: str
    parent: int
    group: int


class Members:
    """Those in the run's group or with its mark, but no daemon: that has left our session."""

    def __init__(self, group: int) -> None:
        self._group = group
        # What an earlier run has left running may bear the same mark, since numbers are used again.
        self._since = guard.started if (guard := _read(group)) else 0
        self._known: set[tuple[int, int]] = set()

    def include(self, pid: int) -> None:
        """Count this one in, wherever it has gone."""
        if pid in _pids() and (process := _read(pid)):
            self._known.add((pid, process.started))

    def alive(self) -> list[Process]:
        session, known = os.getsid(0), {pid for pid, _ in self._known}
        near = (pid for pid in _pids() if pid in known or _session_of(pid) == session)
        return [each for each in filter(None, map(_read, near)) if self._belongs(each)]

    def send(self, number: int) -> list[Process]:
        """Signal them and their descendants, in whatever session. Return who that was."""
        found = self._with_descendants(self.alive())
        self._known |= {(each.pid, each.started) for each in found}
        for each in found:
            if each.group != self._group:
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    os.kill(each.pid, number)
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._group, number)
        return found

    def _belongs(self, process: Process) -> bool:
        if process.pid in (self._group, os.getpid()):
            return False
        if process.group == self._group or (process.pid, process.started) in self._known:
            return True
        mark = f"{MARK}={self._group}".encode()
        return process.started >= self._since and mark in _file(process.pid, "environ").split(b"\0")

    def _with_descendants(self, members: list[Process]) -> list[Process]:
        found = {each.pid: each for each in members}
        everyone = list(filter(None, map(_read, _pids()))) if members else []
        while children := [p for p in everyone if p.parent in found and p.pid not in found]:
            found |= {each.pid: each for each in children}
        return list(found.values())


def _pids() -> Iterator[int]:
    with contextlib.suppress(OSError):
        if os.readlink("/proc/self") == str(os.getpid()):  # or it shows another namespace
            yield from (int(name) for name in os.listdir("/proc") if name.isdecimal())


def _session_of(pid: int) -> int | None:
    try:
        return os.getsid(pid)
    except OSError:
        return None


def _read(pid: int) -> Process | None:
    """`None` if it has ended, even if nobody has waited for it yet."""
    head, _, rest = _file(pid, "stat").rpartition(b")")
    if not (fields := rest.split()) or fields[0] in (b"Z", b"X"):
        return None
    name = "".join(filter(str.isprintable, head.partition(b"(")[2].decode(errors="replace")))
    return Process(pid, int(fields[19]), name, int(fields[1]), int(fields[2]))


def _file(pid: int, name: str) -> bytes:
    try:
        with open(f"/proc/{pid}/{name}", "rb") as file:
            return file.read()
    except OSError:
        return b""


if __name__ == "__main__":
    Members(int(sys.argv[1])).send(signal.SIGKILL)
