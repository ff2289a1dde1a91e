"""Messages between two of our own processes. They run as one user, so pickles can be trusted."""

import array
import contextlib
import os
import pickle
import socket
import threading
from collections.abc import Sequence
from typing import Any, Self

import trio

_HEADER = 8
_CHUNK = 65_536
_MAX_DESCRIPTORS = 16


class Channel:
    """Sends tuples over a socket. The blocking methods are for an end without a reliable loop."""

    def __init__(self, end: socket.socket) -> None:
        self.socket = end
        self.descriptors: list[int] = []  # The file descriptors received so far, oldest first.
        self._received = bytearray()
        self._sending_in_thread = threading.Lock()
        self._sending = trio.Lock()
        end.setblocking(True)  # This overrides `socket.setdefaulttimeout`.

    @classmethod
    def inherited(cls, descriptor: int) -> Self:
        os.set_inheritable(descriptor, False)
        return cls(socket.socket(fileno=descriptor))

    def send_blocking(self, *message: object, descriptors: Sequence[int] = ()) -> None:
        """Send from any thread. Like `send`, this does nothing if the other process has gone."""
        data = _framed(message)
        with self._sending_in_thread, contextlib.suppress(ConnectionError):
            sent = socket.send_fds(self.socket, [data], descriptors) if descriptors else 0
            self.socket.sendall(data[sent:])

    async def send(self, *message: object, descriptors: Sequence[int] = ()) -> None:
        """Send a message. If this is cancelled midway, the channel cannot be used again."""
        data = _framed(message)
        rights = array.array("i", descriptors)
        ancillary = [(socket.SOL_SOCKET, socket.SCM_RIGHTS, rights)] if rights else []
        async with self._sending:
            while data:
                try:
                    sent = self.socket.sendmsg([data], ancillary, socket.MSG_DONTWAIT)
                    data, ancillary = data[sent:], []
                except BlockingIOError:
                    await trio.lowlevel.wait_writable(self.socket)
                except ConnectionError:
                    return

    def receive_blocking(self) -> Any:
        """The next message, or `None` if the other end is closed."""
        while (message := self._next()) is None and self._read():
            pass
        return message

    async def receive(self) -> Any:
        while (message := self._next()) is None:
            await trio.lowlevel.wait_readable(self.socket)
            if not self._read():
                break
        return message

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Any:
        if (message := await self.receive()) is None:
            raise StopAsyncIteration
        return message

    def _read(self) -> bool:
        try:
            data, descriptors, _, _ = socket.recv_fds(self.socket, _CHUNK, _MAX_DESCRIPTORS)
        except ConnectionError:
            return False
        for each in descriptors:
            os.set_inheritable(each, False)
        self.descriptors += descriptors
        self._received += data
        return bool(data)

    def _next(self) -> Any:
        end = _HEADER + int.from_bytes(self._received[:_HEADER])
        if len(self._received) < end:
            return None
        pickled = self._received[_HEADER:end]
        del self._received[:end]
        return pickle.loads(pickled)


def _framed(message: tuple[object, ...]) -> memoryview:
    pickled = pickle.dumps(message)
    return memoryview(len(pickled).to_bytes(_HEADER) + pickled)
