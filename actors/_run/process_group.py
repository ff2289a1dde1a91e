"""Running a program so that it ends with all its children, even if the scheduler is killed."""

import contextlib
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from typing import IO, Any, NamedTuple, TypeVar

import trio

from actors._clock import thread_at_rest
from actors._run import members as members_script
from actors._run.host import Host
from actors._run.members import MARK, Members
from actors._run.output import Output

T = TypeVar("T")

LINGER = 2
"""Seconds that processes get to finish after the program has exited, such as a `>(gzip)`."""

KILL_AFTER = 3
"""Seconds from TERM to KILL."""

LOOK_EVERY = 0.01
"""Seconds between two looks at which processes are still alive."""

# The guard leads the process group, and reads a pipe that only the scheduler can write to. It
# therefore wakes when the scheduler dies, for whatever reason, and kills the run's processes. While
# the guard lives, no other group can be given the same number.
_GUARD = [
    *("/bin/sh", "-c"),
    """trap '' TERM HUP INT; read _; [ -f "$2" ] && "$1" -I -S "$2" $$; kill -s KILL 0""",
    *("actors-guard", sys.executable or "", members_script.__file__),
]


class Exit(NamedTuple):
    status: int
    killed: Sequence[str]  # The names of the processes that outlived the program and were killed.


async def run_in_group(
    host: Host,
    command: Sequence[str],
    output: Output,
    env: Mapping[str, str],
    stdin: IO[bytes] | int = subprocess.DEVNULL,
    leave_running: bool = False,
    on_ending: Callable[[], None] = lambda: None,
    **options: Any,
) -> Exit:
    """Run a program in a new process group, and then end whatever it has left running.

    With `leave_running`, those processes are spared if the program exits by itself. `on_ending` is
    called as soon as the program has exited or is to be killed, well before this returns.
    """
    with contextlib.ExitStack() as files:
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
                    env={**env, MARK: str(guard.pid)},
                    process_group=guard.pid,
                    **options,
                )
            except BaseException:
                await _dismiss(guard)
                raise
            assert process.stdout is not None
            nursery.start_soon(output.collect, process.stdout)
            members, killed, spared = Members(guard.pid), list[str](), False
            try:
                pipe = os.dup(process.stdout.fileno())  # type: ignore[attr-defined]
                files.callback(os.close, pipe)
                try:
                    status = await process.wait()
                finally:
                    on_ending()
                # The program has run, so a late cancellation must not discard its status.
                nursery.cancel_scope.shield = True
                spared = leave_running
                await _linger(host, None if spared else members, output)
            finally:
                with trio.CancelScope(shield=True):
                    if not spared:
                        killed = await _end(host, members, process, output)
                    await _dismiss(guard, alone=spared)
                pipe_is_held = not output.ended.is_set()  # By a daemon, or by a spared process.
                output.scope.cancel()
            nursery.cancel_scope.cancel()
        if pipe_is_held:
            await _discard_the_rest(pipe)
    return Exit(status, killed)


def describe_killed(names: Sequence[str]) -> str:
    listed = ", ".join(sorted(set(names))[:10])
    return f"killed what was still running in the background {LINGER} s after the exit: {listed}"


async def _linger(host: Host, members: Members | None, output: Output) -> None:
    """Give the remaining processes `LINGER` seconds to finish.

    The wait is in real time, since a virtual clock stands still while a program runs.
    """
    deadline = time.monotonic() + LINGER
    alive: Callable[[], list[Any]] = members.alive if members else list
    with host.shutdown.scope(past_grace=LINGER):
        while await _in_thread(alive) or not output.ended.is_set():
            if time.monotonic() > deadline:
                return
            await _in_thread(time.sleep, LOOK_EVERY)


async def _end(host: Host, members: Members, process: trio.Process, output: Output) -> list[str]:
    """Send TERM and then KILL. Return the names of the processes that were still running."""
    if running := process.returncode is None:
        await _in_thread(members.include, process.pid)
    found = await _in_thread(members.send, signal.SIGTERM)
    if running or found:
        with (
            thread_at_rest(host.clock),
            host.shutdown.scope(past_grace=KILL_AFTER, at_most=KILL_AFTER),
        ):
            await process.wait()
            await output.ended.wait()
            while await _in_thread(members.alive):
                await trio.sleep(LOOK_EVERY)
        await _in_thread(members.send, signal.SIGKILL)
        process.kill()
        await process.wait()
    return [each.name for each in found]


async def _dismiss(guard: trio.Process, *, alone: bool = False) -> None:
    """Kill the guard, and unless it is to die `alone`, its group too."""
    with contextlib.suppress(ProcessLookupError, PermissionError):
        (os.kill if alone else os.killpg)(guard.pid, signal.SIGKILL)
    with trio.CancelScope(shield=True):
        await guard.wait()
        assert guard.stdin is not None
        await guard.stdin.aclose()


async def _discard_the_rest(pipe: int) -> None:
    """Give the pipe a reader that outlives us, or SIGPIPE would kill whoever prints next."""
    os.set_blocking(pipe, True)
    script = "exec 3<&0; cat <&3 > /dev/null 2>&1 &"
    with trio.CancelScope(shield=True):
        shell = await trio.lowlevel.open_process(
            ["/bin/sh", "-c", script], stdin=pipe, cwd="/", start_new_session=True
        )
        await shell.wait()


async def _in_thread(function: Callable[..., T], *args: object) -> T:
    # The call has its own limiter, so that users' threads cannot delay the end of a run.
    return await trio.to_thread.run_sync(function, *args, limiter=trio.CapacityLimiter(1))
