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

# It leads the group, and reads a pipe that only the scheduler writes to. So it wakes when the
# scheduler is gone, however that came about. While it lives, no other group can get its number.
_GUARD = [
    *("/bin/sh", "-c"),
    """trap '' TERM HUP INT; read _; [ -f "$2" ] && "$1" -I -S "$2" $$; kill -s KILL 0""",
    *("actors-guard", sys.executable or "", members_script.__file__),
]


class Exit(NamedTuple):
    status: int
    killed: Sequence[str]  # the names of the processes that had to be killed after it


async def run_in_group(
    host: Host,
    command: Sequence[str],
    output: Output,
    env: Mapping[str, str],
    stdin: IO[bytes] | int = subprocess.DEVNULL,
    leave_running: bool = False,
    on_exit: Callable[[], None] = lambda: None,
    **options: Any,
) -> Exit:
    """What the program leaves running is ended, unless it exits by itself and `leave_running`."""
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
                status = await process.wait()
                on_exit()
                nursery.cancel_scope.shield = True  # it has run, whatever is cancelled now
                spared = leave_running
                await _linger(host, None if spared else members, output)
            finally:
                with trio.CancelScope(shield=True):
                    if not spared:
                        killed = await _end(host, members, process, output)
                    await _dismiss(guard, alone=spared)
                pipe_is_held = not output.ended.is_set()  # by a daemon, or by what was spared
                output.scope.cancel()
            nursery.cancel_scope.cancel()
        if pipe_is_held:
            await _discard_the_rest(pipe)
    return Exit(status, killed)


def describe_killed(names: Sequence[str]) -> str:
    listed = ", ".join(sorted(set(names))[:10])
    return f"killed what was still running in the background {LINGER} s after the exit: {listed}"


async def _linger(host: Host, members: Members | None, output: Output) -> None:
    """In real time, since a virtual clock stands still for a program."""
    deadline = time.monotonic() + LINGER
    alive: Callable[[], list[Any]] = members.alive if members else list
    with host.shutdown.scope(past_grace=LINGER):
        while await _in_thread(alive) or not output.ended.is_set():
            if time.monotonic() > deadline:
                return
            await _in_thread(time.sleep, LOOK_EVERY)


async def _end(host: Host, members: Members, process: trio.Process, output: Output) -> list[str]:
    """Return the names of those that were still running."""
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
    # With a limiter of its own, so that users' threads cannot hold up the end of a run.
    return await trio.to_thread.run_sync(function, *args, limiter=trio.CapacityLimiter(1))
