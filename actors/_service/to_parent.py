"""A worker's end of the channel to the service's parent process."""

import contextlib
import functools
import os
import queue
import signal
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn, Self

import trio

from actors._loops.channel import Channel
from actors._service.handover import VARIABLE, Orders


class ToParent:
    """A thread reads it, so that the worker dies with its parent even while its loop is blocked."""

    def __init__(self, channel: Channel) -> None:
        # Ctrl+C is for the parent to act on. Unlike its SIG_IGN, a handler is not inherited.
        signal.signal(signal.SIGINT, lambda *_: None)
        self._channel = channel
        self.orders: Orders = (channel.receive_blocking() or _die())[0]
        self.listeners = channel.descriptors  # The dashboard's sockets.
        self._messages = queue.SimpleQueue[Any]()
        self._wake: Callable[[], object] = lambda: None
        threading.Thread(target=self._read, name="actors parent", daemon=True).start()

    @classmethod
    def of_this_process(cls) -> Self | None:
        descriptor = os.environ.pop(VARIABLE, None)  # A command may start a service of its own.
        return cls(Channel.inherited(int(descriptor))) if descriptor else None

    def send(self, *message: object, descriptors: Sequence[int] = ()) -> None:
        self._channel.send_blocking(*message, descriptors=descriptors)

    def listen(self, handlers: Mapping[str, Callable[..., object]]) -> None:
        """From now on each message goes to its handler, on the loop that calls this."""

        def deliver() -> None:
            while not self._messages.empty():
                name, *details = self._messages.get()
                handlers[name](*details)

        self._wake = functools.partial(trio.lowlevel.current_trio_token().run_sync_soon, deliver)
        self._wake()

    def _read(self) -> None:
        while (message := self._channel.receive_blocking()) is not None:
            self._messages.put(message)
            with contextlib.suppress(trio.RunFinishedError):
                self._wake()
        _die()


def _die() -> NoReturn:
    """The service has been killed, and this process is a part of it."""
    os.kill(os.getpid(), signal.SIGKILL)
    raise SystemExit(1)
