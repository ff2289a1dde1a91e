"""A process that runs tasks one after another, as its node sees it."""

import contextlib
import functools
import math
import os
import socket
import sys
from collections.abc import Awaitable, Callable
from typing import Any

import trio

from actors._loops.channel import Channel
from actors._run.durable.link import Link
from actors._run.host import Host
from actors._run.output import Output
from actors._run.process_group import Exit, run_in_group
from actors._run.processes.protocol import Reply, Request
from actors._run.progress import Reported
from actors._run.secrets import without_our_secrets
from actors._tasks.context import Context

EXIT_TIMEOUT = 5
"""Seconds for an idle process to exit by itself, which runs its `atexit` hooks."""

PIPE_SIZE = 2**20
"""No pipe holds more than this."""

_HOME = os.path.dirname(os.path.dirname(os.path.dirname(os.path.dirname(__file__))))
_BOOT = """\
import sys
sys.path.append(sys.argv[1])
from actors._imports import permanent_imports
with permanent_imports():
    from actors._run.child.main import main
main()
"""


class TaskProcess:
    """One trio task awaits `live` for the life of the process. Others call `run`, one at a time."""

    def __init__(self, host: Host) -> None:
        self._host = host
        ours, self._theirs = socket.socketpair()
        self._channel = Channel(ours)
        self._scope = trio.CancelScope()
        self._replied = trio.Event()
        self._listeners: dict[str, Callable[..., object]] = {}
        self._nursery: trio.Nursery | None = None
        self.loaded: dict[str, object] = {}  # The code that the process has imported, by name.
        self.pid = 0  # Known from the first reply on.
        self.runs = 0
        self.reply: Reply | None = None  # The reply to the last request.
        self.exit: Exit | Exception | None = None  # Stays `None` if the node ends the process.
        self._ending = trio.Event()  # The process has exited, or is being killed.
        self.ended = trio.Event()  # The process and all its children have ended.

    @property
    def is_usable(self) -> bool:
        return not (self._ending.is_set() or self.ended.is_set() or self._scope.cancel_called)

    async def live(self, output: Output) -> None:
        """Run the process until it ends. `output` gets what it prints outside a run's own pipe."""
        descriptor = self._theirs.fileno()
        # -P keeps the working directory from hiding this package. -u keeps output in order.
        command = [sys.executable, "-P", "-u", "-X", "faulthandler", "-c", _BOOT, _HOME]
        try:
            async with trio.open_nursery() as self._nursery:
                self._nursery.start_soon(self._listen)
                try:
                    with self._scope:
                        self.exit = await run_in_group(
                            self._host,
                            [*command, str(descriptor)],
                            output,
                            without_our_secrets(os.environ),
                            on_ending=self._ending.set,
                            pass_fds=[descriptor],
                        )
                except Exception as error:  # The system may have no process to spare.
                    self.exit = error
                finally:  # A fork of the process may still have its end of the socket.
                    self._theirs.shutdown(socket.SHUT_RDWR)
                    self._nursery.cancel_scope.cancel()
        finally:
            self._replied.set()
            self.ended.set()
            trio.lowlevel.notify_closing(self._channel.socket)
            self._channel.socket.close()
            self._theirs.close()

    async def _listen(self) -> None:
        with trio.CancelScope(shield=True):  # A process that is being ended has undos to hand in.
            async for kind, *details in self._channel:
                if kind == "done":
                    self.reply, self.pid = details
                    self._replied.set()
                elif listener := self._listeners.get(kind):
                    listener(*details)

    def close(self) -> None:
        """Have an idle process exit."""
        if self.is_usable and self._scope.deadline == math.inf:
            with contextlib.suppress(OSError):  # It may have exited a moment ago.
                self._channel.socket.shutdown(socket.SHUT_WR)
            self._scope.deadline = trio.current_time() + EXIT_TIMEOUT

    async def run(
        self,
        request: Request,
        ctx: Context,
        link: Link,
        output: Output,
        on_loaded: Callable[[], None],
    ) -> None:
        """Make one run, and leave any answer in `reply`. Cancelling this ends the process."""
        self.runs, self.reply, self._replied = self.runs + 1, None, trio.Event()
        if self.ended.is_set():
            return
        reading, writing = (None, None) if request.is_last else os.pipe()
        async with trio.open_nursery() as nursery:
            calls = _LinkCalls(self._channel, link, nursery)
            self._listeners = {
                "progress": functools.partial(_report, ctx),
                "call": calls.start,
                "loaded": on_loaded,
            }
            collecting = trio.CancelScope(shield=True)
            if reading is not None:
                nursery.start_soon(self._collect, reading, output, collecting)
            try:
                await self._send(request, writing)
                await self._replied.wait()
                if request.is_last or self.reply is None or self.reply.is_exiting:
                    await self.ended.wait()
            finally:
                self._listeners = {}
                if self.reply is None or (request.is_last and not self.ended.is_set()):
                    await self._end()
                collecting.cancel()
                nursery.cancel_scope.cancel()
            nursery.cancel_scope.shield = True  # A late cancel must not undo work that is done.

    async def _send(self, request: Request, pipe: int | None) -> None:
        try:
            # The process may have ended.
            with contextlib.suppress(trio.ClosedResourceError, OSError):
                await self._channel.send("run", request, descriptors=[] if pipe is None else [pipe])
        finally:
            if pipe is not None:
                os.close(pipe)

    async def _end(self) -> None:
        self._scope.cancel()
        with trio.CancelScope(shield=True):
            await self.ended.wait()

    async def _collect(self, pipe: int, output: Output, scope: trio.CancelScope) -> None:
        """Read a run's output. All of it is in the pipe by the time that `scope` is cancelled."""
        os.set_blocking(pipe, False)
        with scope:
            await _read_to_end(pipe, output.feed)
        try:
            await output.feed(os.read(pipe, PIPE_SIZE))
            is_held = bool(os.read(pipe, 1))
        except BlockingIOError:
            is_held = True
        await output.feed(b"", last=True)
        if is_held and self.is_usable and self._nursery is not None:
            self._nursery.start_soon(_discard, pipe)
        else:
            os.close(pipe)


def _report(ctx: Context, key: str, progress: Reported) -> None:
    if key == ctx.key:  # The previous run's last report may arrive late.
        ctx.progress(*progress)


async def _read_to_end(pipe: int, take: Callable[[bytes], Awaitable[object]]) -> None:
    while True:
        await trio.lowlevel.wait_readable(pipe)
        if not (chunk := os.read(pipe, 65_536)):
            return
        await take(chunk)


async def _discard(pipe: int) -> None:
    """Drain the pipe of a subprocess that a run has left behind, which SIGPIPE would kill."""
    try:
        await _read_to_end(pipe, lambda _: trio.lowlevel.checkpoint())
    finally:
        os.close(pipe)


class _LinkCalls:
    """Answers a process's `_RemoteLink` from the node's link. A new `news` call ends the last."""

    def __init__(self, channel: Channel, link: Link, nursery: trio.Nursery) -> None:
        self._channel, self._link, self._nursery = channel, link, nursery
        self._listening = trio.CancelScope()

    def start(self, number: int, method: str, arguments: Any) -> None:
        scope = trio.CancelScope()
        if method == "news":
            self._listening.cancel()
            self._listening = scope
        call = functools.partial(getattr(self._link, method), *arguments)
        self._nursery.start_soon(self._answer, number, call, scope)

    async def _answer(self, number: int, call: Callable[[], Any], scope: trio.CancelScope) -> None:
        with scope:
            try:
                result = await call()
            except Exception as error:
                result = error
            with trio.CancelScope(shield=True), contextlib.suppress(trio.ClosedResourceError):
                await self._channel.send("answer", number, self._link.now(), result)
