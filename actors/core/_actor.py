"""What an actor does. Its mailbox and its life cycle belong to its `Child`."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar, TypeVarTuple

import trio

from actors.core._mailbox import Question

if TYPE_CHECKING:
    from actors.core._child import Child

M = TypeVar("M")
Args = TypeVarTuple("Args")


class Actor(Generic[M]):
    """State that one message at a time may touch. An idle actor costs no trio task.

    An exception from any method or job fails the actor: its jobs are cancelled, and its
    supervisor decides whether a new instance takes over the mailbox.
    """

    __slots__ = ("mailbox",)
    _batches: ClassVar[bool] = False

    shutdown: ClassVar[float] = 5
    """How many seconds `stopping` may take."""

    mailbox: "Child[M]"
    """This actor's address. It is set before `started` is called."""

    def started(self) -> None:
        """Called before the first message, on every start and restart."""

    def receive(self, message: M) -> Any:
        """Handle one message. If this is `async def`, the next one waits for it."""
        raise NotImplementedError(f"{type(self).__name__} takes no mail, but got {message!r}")

    def stopping(self) -> Awaitable[None] | None:
        """Called at an orderly stop, with mail still arriving. It may be `async def`.

        When it ends, or `shutdown` seconds do, the actor's jobs are cancelled.
        """
        return None

    def stopped(self) -> None:
        """Called when the last job has ended, after a failure too."""

    def _jobs_done(self) -> None:
        """Called when a job has ended and no other is left, while the actor runs."""

    def spawn(self, job: Callable[[*Args], Awaitable[object]], *args: *Args) -> trio.CancelScope:
        """Run `job` beside the mail, in a clean context. Cancel the scope to end it early."""
        return self.mailbox._spawn(job, args)

    def stop(self) -> None:
        """End this actor normally. Only a permanent child is started again."""
        self.mailbox._end(None)


class BatchActor(Actor[M]):
    """An actor that is handed all its mail at once, when the other actors have none left.

    So it sees every consequence of one event together, and nothing waits for a batch to fill.
    """

    __slots__ = ()
    _batches = True

    def receive_batch(self, messages: list[M | Question[M]]) -> Awaitable[None] | None:
        """Handle the mail, oldest first. Each `Question` is the actor's to answer."""
        raise NotImplementedError
