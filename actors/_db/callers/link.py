"""What a store needs of a caller's connection, whichever driver made it."""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from enum import Enum, auto
from typing import Any, ClassVar, TypeVar

T = TypeVar("T")
Parameters = Sequence[object] | Mapping[str, object]


class State(Enum):
    IN_TRANSACTION = auto()
    IDLE = auto()  # The next change begins a transaction, which the caller has to end.
    AUTOCOMMIT = auto()


class DriverError(Exception):
    """Wraps whatever a driver has raised, which is its `__cause__`."""


@contextlib.contextmanager
def driver_errors() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise DriverError(" ".join(str(error).split()) or type(error).__name__) from error


class Link(ABC):
    """A connection for the length of one call. It leaves the connection's settings as they were.

    Statements have the database's own placeholders, and rows are tuples with text as `str`.
    Every method fails with `DriverError`.
    """

    database: ClassVar[str]
    """The kind of database, as SQLAlchemy names its dialect."""
    awaited: ClassVar[bool] = False

    def __init__(self, connection: Any) -> None:
        self._connection = connection
        self._cancellable = False
        self.two_phase = False

    @abstractmethod
    def state(self) -> State: ...

    @abstractmethod
    def fetch(self, sql: str, parameters: Parameters = ()) -> list[Any]: ...

    def execute(self, sql: str, parameters: Parameters = ()) -> None:
        self.fetch(sql, parameters)

    def server_process(self) -> int | None:
        """A number that stays the same for one connection to a server, if the driver tells it."""
        return None

    def savepoint(self) -> contextlib.AbstractContextManager[None]:
        release = "RELEASE SAVEPOINT actors"
        return self._block("SAVEPOINT actors", release, ["ROLLBACK TO SAVEPOINT actors", release])

    def transaction(self, begin: str, *, commit: bool) -> contextlib.AbstractContextManager[None]:
        return self._block(begin, "COMMIT" if commit else None, ["ROLLBACK"])

    @contextlib.contextmanager
    def _block(self, begin: str, end: str | None, undo: Sequence[str]) -> Iterator[None]:
        self.execute(begin)
        try:
            # Cancelling any statement outside the block would abort the caller's transaction.
            self._cancellable = True
            try:
                yield
            finally:
                self._cancellable = False
            if end:
                self.execute(end)
        except BaseException:
            # The error may have ended the transaction already.
            with contextlib.suppress(DriverError):
                for statement in undo:
                    self.execute(statement)
            raise


class AsyncLink(Link):
    """A link to an async driver. Its methods must be called from the thread of a `Relay`."""

    awaited = True

    def _await(self, start: Callable[[], Awaitable[T]]) -> T:
        # Imported late, so that only async callers load asyncio.
        from actors._db.callers import relay

        with driver_errors():
            return relay.current.get().call(start, cancellable=self._cancellable)


Borrow = Callable[[], Link]
"""Returns the caller's current connection. A SQLAlchemy session changes it at each commit."""
