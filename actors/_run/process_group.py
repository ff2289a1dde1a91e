"""Running a program so that it ends with all its children, even if the scheduler is killed."""

import contextlib
import os
import signal
import subprocess
from collections.abc import Awaitable, Callable, Sequence
from typing import IO, Any

import trio

from actors._clock import thread_at_rest, thread_at_work
from actors._model.failure import storable
from actors._run.host import Host

MAX_OUTPUT_BYTES = 16 * 1024
KILL_AFTER = 3
"""Seconds from TERM to KILL."""

# It leads the group, and reads a pipe that only the scheduler writes to. So it wakes when the
# scheduler is gone, however that came about. While it lives, no other group can get its number.
_GUARD = ["/bin/sh", "-c", "trap '' TERM HUP INT; read _; kill -s KILL 0"]


class Output:
    """The end of what a program has written."""

    def __init__(self) -> None:
        self.ended = trio.Event()
        self._tail = bytearray()
        self._cut = False
        self.scope = trio.CancelScope(shield=True)  # a cancelled program's last words count most

    @property
    def text(self) -> str | None:
        text = "[...]" * self._cut + self._tail.decode(errors="replace")
        return storable(text, len(text)) or None

    async def collect(self, stream: trio.abc.ReceiveStream) -> None:
        with self.scope:
            async with stream:
                async for chunk in stream:
                    self._tail += chunk
                    self._cut |= len(self._tail) > MAX_OUTPUT_BYTES
                    del self._tail[:-MAX_OUTPUT_BYTES]
        self.ended.set()


async def run_in_group(
    host: Host,
    command: Sequence[str],
    output: Output,
    beside: Callable[[], Awaitable[None]] | None = None,
    stdin: IO[bytes] | int = subprocess.DEVNULL,
    **options: Any,
) -> int:
    """Return the exit status. Whatever the program leaves running in its group is ended.

    `beside` runs for as long as the program does.
    """
    with thread_at_work(host.clock):
        async with trio.open_nursery() as nursery:
            with trio.CancelScope(shield=True):
                guard = await trio.lowlevel.open_process(
                    _GUARD, stdin=subprocess.PIPE, process_group=0
                )
            try:
                process = await trio.lowlevel.open_process(
                    command,
                    stdin=stdin,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.STDOUT,
                    process_group=guard.pid,
                    **options,
                )
            except BaseException:
                await _kill(guard)
                raise
            nursery.start_soon(output.collect, process.stdout)  # type: ignore[arg-type]
            if beside is not None:
                nursery.start_soon(beside)
            try:
                await process.wait()
            finally:
                await _end(host, guard, process, output)
            nursery.cancel_scope.shield = True  # it has run, whatever is cancelled now
            nursery.cancel_scope.cancel()
    assert process.returncode is not None
    return process.returncode


def describe_exit(status: int) -> str:
    if status >= 0:
        return f"exit status {status}"
    with contextlib.suppress(ValueError):
        return f"killed by {signal.Signals(-status).name}"
    return f"killed by signal {-status}"


async def _end(host: Host, guard: trio.Process, process: trio.Process, output: Output) -> None:
    _signal(guard, signal.SIGTERM)
    with (
        thread_at_rest(host.clock) if process.returncode is None else contextlib.nullcontext(),
        host.shutdown.scope(past_grace=KILL_AFTER, at_most=KILL_AFTER),
    ):
        await process.wait()
        await output.ended.wait()
    await _kill(guard)
    process.kill()  # it may have left the group
    with trio.CancelScope(shield=True):
        await process.wait()
    output.scope.cancel()  # so may a child that still holds the pipe


async def _kill(guard: trio.Process) -> None:
    _signal(guard, signal.SIGKILL)
    with trio.CancelScope(shield=True):
        assert guard.stdin is not None
        await guard.stdin.aclose()
        await guard.wait()


def _signal(guard: trio.Process, number: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(guard.pid, number)
