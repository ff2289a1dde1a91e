"""Finding and signalling all processes of a run. Outside Linux, only its group can be reached.

A run's guard runs this file as a script if the scheduler dies, so it imports nothing of ours.
"""

import contextlib
import os
import signal
import sys
from collections.abc import Iterator
from typing import NamedTuple

MARK = "ACTORS_PROCESS_GROUP"
"""A variable that identifies a run's process even in another group, as under `timeout`."""


class Process(NamedTuple):
    pid: int
    started: int  # The start time tells the process from a later one with the same pid.
    name: str
    parent: int
    group: int


class Members:
    """The processes in a run's group or with its mark, except daemons, which left our session."""

    def __init__(self, group: int) -> None:
        self._group = group
        # Pids are reused, so a process left by an earlier run may have the same mark.
        self._since = guard.started if (guard := _read(group)) else 0
        self._known: set[tuple[int, int]] = set()

    def include(self, pid: int) -> None:
        """Count this process as a member, whichever group or session it has moved to."""
        if pid in _pids() and (process := _read(pid)):
            self._known.add((pid, process.started))

    def alive(self) -> list[Process]:
        session, known = os.getsid(0), {pid for pid, _ in self._known}
        near = (pid for pid in _pids() if pid in known or _session_of(pid) == session)
        return [each for each in filter(None, map(_read, near)) if self._belongs(each)]

    def send(self, number: int) -> list[Process]:
        """Signal the members and their descendants in any session, and return them."""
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
        # Otherwise /proc shows the pids of another namespace.
        if os.readlink("/proc/self") == str(os.getpid()):
            yield from (int(name) for name in os.listdir("/proc") if name.isdecimal())


def _session_of(pid: int) -> int | None:
    try:
        return os.getsid(pid)
    except OSError:
        return None


def _read(pid: int) -> Process | None:
    """Return `None` if the process has ended, even if it has not been reaped yet."""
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
