"""One store's database: its connections, its transactions, its clock and its format."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from datetime import UTC, datetime
from typing import ClassVar, TypeVar

from actors._db.session import Outdated, Session
from actors._db.tables import FORMAT, TABLES
from actors._errors import StoreError

T = TypeVar("T")
Work = Callable[[Session], T]

META = "actors_meta (format INTEGER NOT NULL PRIMARY KEY, revision BIGINT NOT NULL)"


class Database(ABC):
    """The base of every kind of store.

    Its methods block, are thread-safe, and raise `StoreError`.
    """

    durable: ClassVar[bool] = True

    on_server: ClassVar[bool] = True
    """Whether transactions run side by side, so that a row can be locked."""

    watch_poll: ClassVar[float] = 0.1
    """Seconds between a waiting client's checks for changes."""

    def __init__(self, name: str, *, create: bool) -> None:
        self.name = name
        self.may_create = create

    def __repr__(self) -> str:
        return f"<{self.name}>"

    def now(self) -> datetime:
        return datetime.now(UTC)

    def open(self) -> None:
        """Make the tables if there are none. Raise `Outdated` if they have an older format."""
        found = self.inspect()
        if not (found or self.may_create):
            raise StoreError(f"{self.name} is a database, but holds no tasks yet")
        if not found:
            self.change_schema(self.create_if_absent)
            found = self.read(self.stored_format)
        self.check_format(found)

    @abstractmethod
    def inspect(self) -> int:
        """Check that the database is fit for use, and return its format. It changes nothing."""

    def close(self) -> None:
        """Close the connections. The database can be opened again."""
        return

    @abstractmethod
    def read(self, work: Work[T]) -> T: ...

    @abstractmethod
    def write(self, work: Work[T], *, size: int = 0, wait_for_locks: bool = True) -> T:
        """Do the work, and commit the transaction if it began one. After a conflict, do it again.

        The work changes about `size` rows. Without `wait_for_locks`, it raises `Busy` rather than
        wait long for a lock.
        """

    @abstractmethod
    def change_schema(self, work: Work[T]) -> T:
        """Like `write`, while no other process creates or upgrades the tables."""

    def changes(self, timeout: float) -> Collection[str] | None:
        """Wait for other processes to change tasks. Return their ids, or `None` if not known."""
        raise NotImplementedError

    def stop_listening(self) -> None:
        """Interrupt a call of `changes`, if this database listens on a connection of its own."""
        return

    def wait_for_claims(self) -> None:
        """Wait briefly for the claims that began before now, so that a new pause holds."""
        return

    def tidy(self) -> None:
        """Delete what only this kind of database keeps. A node calls it at each check-in."""
        return

    def why_frozen(self, task_id: str) -> str | None:
        """Say why the caller's open transaction cannot see the task change, or return `None`."""
        return None

    def back_up(self, found: int) -> bool:
        """Copy the store before an upgrade. Return `False` if the old tables must stay instead."""
        return False

    # The format

    def stored_format(self, session: Session) -> int:
        """The format's number, or 0 for a database without our tables."""
        if not session.has_table("actors_meta"):
            return 0
        match session.fetch("SELECT format FROM actors_meta"):
            case [(int(found),)] if found > 0:
                if found > FORMAT:
                    self.check_format(found)
                return found
        raise StoreError(
            f"{self.name} is damaged: its table actors_meta does not say which format it has"
        )

    def check_format(self, found: int) -> None:
        if found > FORMAT:
            raise StoreError(
                f"{self.name} has format {found}, written by a newer version of actors; "
                f"this one reads up to format {FORMAT}. Upgrade the package"
            )
        if found < FORMAT:
            raise Outdated(
                f"{self.name} has format {found}, written by an older version of actors. "
                "Upgrade it with `actors upgrade`"
            )

    def create_if_absent(self, session: Session) -> None:
        if not self.stored_format(session):
            session.create_tables(TABLES)
            self._mark_as_store(session)

    def _mark_as_store(self, session: Session) -> None:
        session.execute(f"CREATE TABLE {META}")
        session.execute(f"INSERT INTO actors_meta VALUES ({FORMAT}, 0)")
