"""A SQLite file: whether it is fit to use, and the connections to it."""

import contextlib
import operator
import os
import sqlite3
import threading
import time
from pathlib import Path
from typing import Any

from actors._forks import reset_after_fork

BUSY_TIMEOUT = 5
"""Seconds to wait for another connection's write lock."""

BUSY_POLL = 0.001

PAGE_SIZE = 2048
"""Pages are small because a commit writes each touched page in full, and an add touches seven."""

LOG_SIZE = 4 * 2**20
"""The size in bytes at which the write-ahead log is copied into the file, and restarted."""

OLDEST_SQLITE = (3, 35)  # This is the first with RETURNING.
GONE = "the file has been removed or replaced since it was opened"
FORKED = (
    "this process was forked while a call was using the file, and using it here could corrupt it. "
    "Fork before such calls, or start the process with 'spawn'"
)

OWNER_ONLY = 0o600
"""The mode of a new store, which may hold passwords. SQLite gives its log files the same mode."""

_open_at_fork: set[Path] = set()
"""Files that were open during a fork.

The child has SQLite's record of their locks, but not the locks.
"""

_creating = threading.Lock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_creating.acquire,
        after_in_parent=_creating.release,
        after_in_child=_creating.release,
    )


class FileConnection:
    """A connection of the store's own, to a file that exists."""

    def __init__(self, path: Path) -> None:
        if not path.exists():
            raise FileNotFoundError(GONE)
        if (resolved := path.resolve()) in _open_at_fork:
            raise OSError(FORKED)
        connection = sqlite3.connect(
            f"{path.as_uri()}?mode=rw",
            timeout=0,
            isolation_level=None,
            check_same_thread=False,
            uri=True,
            cached_statements=256,
        )
        # Replace invalid UTF-8, or one damaged row would fail every query that reads it.
        connection.text_factory = operator.methodcaller("decode", "utf-8", "replace")
        self.connection = connection
        self._cursor = connection.cursor()
        self._resolved: Path | None = resolved  # This is `None` once the connection is closed.
        reset_after_fork(self, FileConnection._note_fork)
        try:
            self._path, self._log, self._file = str(path), f"{resolved}-wal", path.stat()
            self.send("PRAGMA synchronous = FULL")
            # On macOS, `fsync` alone leaves data in the drive's cache.
            self.send("PRAGMA fullfsync = ON")
            self.send("PRAGMA wal_autocheckpoint = 0")
            self.send(f"PRAGMA journal_size_limit = {LOG_SIZE}")
        except BaseException:
            self.close()
            raise

    def send(self, sql: str, parameters: Any = ()) -> list[Any]:
        # SQLite's own waiting backs off to ten tries a second, so that a process that writes
        # without pause starves the others. Nor does it wait when two switch to WAL at once.
        deadline = time.monotonic() + BUSY_TIMEOUT
        while True:
            try:
                return self._cursor.execute(sql, parameters).fetchall()
            except OverflowError:  # A rule has incremented a damaged number beyond 64 bits.
                parameters = [min(p, 2**63 - 1) if type(p) is int else p for p in parameters]
                return self._cursor.execute(sql, parameters).fetchall()
            except sqlite3.OperationalError as error:
                if not is_busy(error) or time.monotonic() > deadline:
                    raise
            time.sleep(BUSY_POLL)

    def close(self) -> None:
        self.connection.close()
        self._resolved = None

    def _note_fork(self) -> None:
        if self._resolved is not None:
            _open_at_fork.add(self._resolved)

    def is_same_file(self) -> bool:
        """Whether the path still names the open file.

        SQLite would go on committing to a deleted file, which nobody will ever read.
        """
        try:
            return os.path.samestat(self._file, os.stat(self._path))
        except FileNotFoundError:
            return False

    def needs_checkpoint(self) -> bool:
        """Whether the log has outgrown `LOG_SIZE`, to which a checkpoint lets SQLite cut it."""
        return os.stat(self._log).st_size > LOG_SIZE

    def checkpoint(self, other: "FileConnection") -> None:
        """Hold the write lock while `other` copies the log into the file.

        Before 3.51.3, SQLite can lose a commit that is made while another connection checkpoints.
        Its automatic checkpoints do not take that lock, so they are switched off.
        """
        self.send("BEGIN IMMEDIATE")
        try:
            other.send("PRAGMA wal_checkpoint(PASSIVE)")
        finally:
            self.connection.rollback()

    def recover(self) -> bool:
        """Roll back after an error, and return whether the connection can be used again.

        Keeping it matters on a full disk, which may allow no new connection.
        """
        try:
            self.connection.rollback()
            return self.is_same_file()
        except (sqlite3.Error, OSError):
            return False


def create_if_absent(path: Path) -> None:
    # Closing the new file would drop the locks of another thread that had opened it meanwhile.
    with _creating:
        if not path.exists():
            path.touch(OWNER_ONLY)


def why_unusable(path: Path, *, create: bool) -> str | None:
    """Why the file cannot be a store, as far as that shows without opening it."""
    if sqlite3.sqlite_version_info < OLDEST_SQLITE:
        return f"it needs SQLite 3.35 or later, and Python has {sqlite3.sqlite_version}"
    if not path.parent.is_dir():
        return f"the folder {path.parent} does not exist"
    if not path.exists():
        if not create:
            return "there is no such file"
    elif not path.is_file():
        return "that is a folder, not a file" if path.is_dir() else "that is not a file"
    elif path.stat().st_size == 1:  # SQLite would take a one-byte file for empty, and overwrite it.
        return "file is not a database"
    # The mode is checked too, since root may write to any file.
    elif not (os.access(path, os.W_OK) and path.stat().st_mode & 0o222):
        return "the file is read-only"
    if not os.access(folder := path.resolve().parent, os.W_OK):
        return f"the folder {folder} is read-only, and SQLite keeps its log there"
    return None


def explain(error: Exception) -> str:
    match _code(error):
        case sqlite3.SQLITE_BUSY:
            return (
                f"{error}: another connection has been writing for too long. If it is your own, "
                "commit first, or join its transaction with actors.connect(connection)"
            )
        # This comes from a quota, or from a full disk when the log's index grows.
        case sqlite3.SQLITE_IOERR:
            return f"{error}: the disk may be full"
    return str(error)


def is_busy(error: BaseException | None) -> bool:
    return isinstance(error, Exception) and _code(error) == sqlite3.SQLITE_BUSY


def is_refusal(error: Exception) -> bool:
    return _code(error) in (
        sqlite3.SQLITE_CONSTRAINT,
        sqlite3.SQLITE_TOOBIG,
        sqlite3.SQLITE_MISMATCH,
    )


def _code(error: Exception) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def back_up(path: Path, found: int) -> None:
    """Copy the store to a file beside it.

    The copy appears only once it is complete, and only its owner can read it.
    """
    copy = path.with_name(f"{path.name}.format{found}")
    draft = copy.with_name(f"{copy.name}.draft")
    draft.unlink(missing_ok=True)
    draft.touch(OWNER_ONLY)
    with contextlib.closing(FileConnection(path)) as source:
        source.send("SELECT 1 FROM sqlite_master")  # A backup would wait for a lock for ever.
        with contextlib.closing(sqlite3.connect(draft)) as target:
            source.connection.backup(target)
    draft.replace(copy)
