"""The link of a run in a task's own process, which goes by way of its node.

Each message is a pickle after its length. Both ends are ours, and run as one user.
"""

import contextlib
import io
import itertools
import pickle
import time
from collections.abc import AsyncIterator
from typing import Any

import trio

from actors._codec.addition import dump_addition, load_addition
from actors._engine.transaction import Change
from actors._run.durable.link import Link
from actors._tasks.spec import Addition
from actors.core import Question


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: object) -> Any:
        return (
            (load_addition, (dump_addition(value),)) if type(value) is Addition else NotImplemented
        )


class Channel:
    def __init__(self, stream: trio.abc.Stream) -> None:
        self._stream = stream
        self._sending = trio.Lock()

    async def send(self, *message: object) -> None:
        _Pickler(buffer := io.BytesIO()).dump(message)
        async with self._sending:
            with trio.CancelScope(shield=True):  # Half a message would spoil all later ones.
                await self._stream.send_all(buffer.tell().to_bytes(8) + buffer.getvalue())

    async def messages(self) -> AsyncIterator[Any]:
        buffer = bytearray()
        async for chunk in self._stream:
            buffer += chunk
            while len(buffer) >= 8 and len(buffer) >= (end := 8 + int.from_bytes(buffer[:8])):
                message = pickle.loads(buffer[8:end])
                del buffer[:end]
                yield message


class RemoteLink:
    """Its time is the node's, as the last answer has told it, and runs on from there."""

    def __init__(self, channel: Channel, now: int) -> None:
        self._channel = channel
        self._numbers = itertools.count()
        self._questions: dict[int, Question[None]] = {}
        self._set_clock(now)

    def _set_clock(self, now: int) -> None:
        self._origin = now - time.monotonic_ns() // 1000

    def now(self) -> int:
        return self._origin + time.monotonic_ns() // 1000

    async def ask(self, change: Change) -> Any:
        return await self._call("ask", change)

    async def news(self, seen: int, until: int | None) -> int:
        return int(await self._call("news", seen, until))

    async def _call(self, method: str, *arguments: object) -> Any:
        question = self._questions[number := next(self._numbers)] = Question(None)
        try:
            await self._channel.send(number, method, arguments)
            return await question.reply()
        finally:
            del self._questions[number]

    async def listen(self) -> None:
        async for number, now, answer in self._channel.messages():
            self._set_clock(now)
            if question := self._questions.get(number):
                (question.refuse if isinstance(answer, Exception) else question.answer)(answer)


async def serve(channel: Channel, link: Link) -> None:
    """The node's end. A process listens for news once at a time."""

    async def answer(number: int, method: str, arguments: Any, scope: trio.CancelScope) -> None:
        with scope, contextlib.suppress(trio.BrokenResourceError):
            try:
                result = await getattr(link, method)(*arguments)
            except Exception as error:
                result = error
            await channel.send(number, link.now(), result)

    listening = trio.CancelScope()
    async with trio.open_nursery() as nursery:
        with contextlib.suppress(trio.BrokenResourceError):
            async for number, method, arguments in channel.messages():
                scope = trio.CancelScope()
                if method == "news":
                    listening.cancel()
                    listening = scope
                nursery.start_soon(answer, number, method, arguments, scope)
        nursery.cancel_scope.cancel()
