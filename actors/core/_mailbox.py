"""An actor's address: a queue that never blocks its sender."""

from collections import deque
from collections.abc import Iterable
from typing import Any, Generic, TypeVar

import trio

from actors._errors import ActorsError
from actors.core._dispatcher import Line

M = TypeVar("M")
T = TypeVar("T")


class ActorStopped(ActorsError):
    """The actor that was asked has stopped, and no other will take over its mailbox."""


class Question(Generic[M]):
    """A message whose sender waits for a reply. The first reply counts."""

    __slots__ = ("_error", "_replied", "_value", "_wake", "message")

    def __init__(self, message: M) -> None:
        self.message = message
        self._replied = False
        self._value: object = None
        self._error: BaseException | None = None
        self._wake: trio.Event | None = None

    def answer(self, value: object = None) -> None:
        """Have `reply` return the value."""
        self._reply(value, None)

    def refuse(self, error: BaseException) -> None:
        """Have `reply` raise the error."""
        self._reply(None, error)

    async def reply(self) -> Any:
        """Wait for the reply. This is not a checkpoint if the reply is there already."""
        if not self._replied:
            if self._wake is None:
                self._wake = trio.Event()
            await self._wake.wait()
        if self._error is not None:
            raise self._error
        return self._value

    def _reply(self, value: object, error: BaseException | None) -> None:
        if not self._replied:
            self._replied, self._value, self._error = True, value, error
            if self._wake is not None:
                self._wake.set()


class Mailbox(Generic[M]):
    """The sending side of a `Child`."""

    __slots__ = ("_deferred", "_line", "_mail", "name")

    name: str
    _mail: deque[Any] | list[Any] | None  # `None` when empty, to save an idle actor memory.
    _deferred: deque[Any] | None
    _line: Line | None
    """The line to join when mail comes. It is `None` unless the actor is running and idle."""

    @property
    def closed(self) -> bool:
        """Whether the actor has stopped for good, so that no mail will be handled again."""
        raise NotImplementedError

    @property
    def waiting(self) -> int:
        """How many messages wait, the deferred ones included."""
        return len(self._mail or ()) + len(self._deferred or ())

    @property
    def unread(self) -> Iterable[Any]:
        """The mail that the actor has yet to be given."""
        return self._mail or ()

    @property
    def deferred(self) -> deque[Any]:
        """Where the actor puts mail that it cannot handle yet, so that it outlives a restart."""
        if self._deferred is None:
            self._deferred = deque()
        return self._deferred

    @property
    def has_deferred(self) -> bool:
        return bool(self._deferred)

    def send(self, message: M | Question[M]) -> None:
        """Queue a message. Mail to an actor that has stopped for good is dropped."""
        if (line := self._line) is not None:
            self._line = None
            self._mail = [message]
            line.mailboxes.append(self)
            if line.asleep:
                line.dispatcher.wake()
        elif self._mail is not None:
            self._mail.append(message)
        elif self.closed:
            self._refuse([message])
        else:
            self._mail = [message]

    @trio.lowlevel.enable_ki_protection
    async def ask(self, message: M) -> Any:
        """Send a message, and return what `receive` returns or raise what it raises.

        A cancelled `ask` stops waiting; a message that was sent is still handled.
        """
        await trio.lowlevel.checkpoint_if_cancelled()
        question = Question(message)
        if (line := self._line) is None:
            self.send(question)
            return await question.reply()
        # The message is handled in the asker's own task, which saves two trips through the loop.
        self._line, self._mail = None, [question]
        if line.dispatcher.serve_now(self):
            await trio.lowlevel.cancel_shielded_checkpoint()
        return await question.reply()

    def _take_turn(self) -> None:
        """Hand the next message, or batch, to the actor."""
        raise NotImplementedError

    def _take_if_alone(self, kind: type[T]) -> T | None:
        """Take out the unread mail, if that is a single message of this kind."""
        if (mail := self._mail) and len(mail) == 1 and type(message := mail[0]) is kind:
            self._mail = None
            return message
        return None

    def _pop(self, mail: deque[Any] | list[Any]) -> Any:
        if isinstance(mail, list):  # A list is cheaper for one message, and a deque for many.
            mail = self._mail = deque(mail)
        return mail.popleft()

    def _refuse(self, messages: Iterable[object]) -> None:
        refuse_questions(messages, ActorStopped(f"the actor {self.name!r} has stopped"))


def refuse_questions(messages: Iterable[object], error: BaseException) -> None:
    for message in messages:
        if isinstance(message, Question):
            message.refuse(error)
