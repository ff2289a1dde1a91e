"""A client of a durable store, which adds, steers and inspects, and runs nothing."""

from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Protocol, Self, TypeVar

from actors._api.blocking_calls import Call
from actors._api.store_commands import StoreCommands, resolve
from actors._api.sync_wrappers import BlockingCommands
from actors._db.callers.recognising import Caller
from actors._db.database import Database
from actors._engine.carry import Carry, Variables

T = TypeVar("T")


class Connection(Protocol):
    """A driver's connection, or SQLAlchemy's session or connection."""

    def commit(self) -> None: ...


def connect(
    url: str | Connection, *, create: bool = True, notify: bool = True, carry: Variables = ()
) -> "Client":
    """A client of the store at `url`. It connects on first use, and is safe in threads and forks.

    Given a connection of sqlite3 or psycopg instead, or a `Session` or `Connection` of SQLAlchemy,
    its changes join that transaction. Pass `notify=False` if you end it with `PREPARE TRANSACTION`.
    With `create=False`, a store that does not exist yet is an error. The values of the context
    variables in `carry` travel with each add to its runs.
    """
    return Client(*resolve(url, awaited=False, create=create, notify=notify), Carry(carry))


class Client(BlockingCommands):
    """Made by `connect`. It imports no task that is given by name together with a schedule."""

    _async: "_Direct"

    def __init__(self, database: Database, caller: Caller | None, carry: Carry) -> None:
        self._async = _Direct(database, caller, carry)

    def __repr__(self) -> str:
        return f"<Client of {self._async._database!r}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Let go of the connections. Using the client again opens new ones."""
        self._async._close()

    def _call(self, call: Call[T]) -> T:
        return without_waiting(call)


def without_waiting(call: Call[T]) -> T:
    """The methods are written once, as async ones. In the store's thread none has to wait."""
    try:
        call().send(None)
    except StopIteration as done:
        return done.value  # type: ignore[no-any-return]
    raise AssertionError("a client's method has tried to wait")


class _Direct(StoreCommands):
    """Goes to the store in the caller's own thread."""

    async def _run(self, work: Callable[[], T]) -> T:
        return work()

    async def _sleep(self, wakeup: Future[None], seconds: float | None) -> bool:
        return bool(wait([wakeup], seconds).done)
