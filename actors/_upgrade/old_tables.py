"""Reading the tables of formats 1 and 2, a page at a time."""

import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeVar

import msgspec

from actors._db.session import Session
from actors._upgrade.old_format import Record, entry_id

T = TypeVar("T")

PAGE = 200
"""How many rows are in memory at once. A row may hold 2 MiB."""

_COLUMNS = ", ".join(Record._fields)


class OldTables:
    def __init__(self, session: Session, *, has_rowid: bool) -> None:
        self._session = session
        self._has_rowid = has_rowid

    def size(self) -> int:
        counts = (f"SELECT count(*) FROM actors_old_{name}" for name in ("tasks", "runs"))
        return sum(self._session.fetch(each)[0][0] for each in counts)

    def tasks(self) -> Iterator[list[Record]]:
        """Yield pages in the order of the ids, so that the new tables are filled in key order."""
        return self._records(" ", "TRUE")

    def entries(self, kind: str) -> Iterator[list[Record]]:
        prefix = entry_id(kind)
        return self._records(prefix, "id < ?", f"{prefix.rstrip()}!")

    def _records(self, first: str, where: str, *values: object) -> Iterator[list[Record]]:
        # On SQLite a damaged id may not survive being read, so the position is kept by rowid.
        position = "rowid" if self._has_rowid else "id"
        last_id = "(SELECT id FROM actors_old_tasks WHERE rowid = ?)" if self._has_rowid else "?"
        sql = f"SELECT {position}, {_COLUMNS} FROM actors_old_tasks WHERE {where}"
        ending = f"ORDER BY id LIMIT {PAGE}"
        page = self._session.fetch(f"{sql} AND id >= ? {ending}", *values, first)
        while page:
            yield [_record(row[1:]) for row in page]
            last = page[-1][0]
            found = self._session.fetch(f"{sql} AND id > {last_id} {ending}", *values, last)
            # On MySQL an id with invalid UTF-8 sorts after its own text, and would come again.
            page = [row for row in found if row[0] != last]

    def runs(self, columns: str) -> Iterator[list[Any]]:
        """Yield pages of runs. Each row is a run's number, followed by these columns."""
        sql = f"SELECT number, {columns} FROM actors_old_runs"
        ending = f"ORDER BY number LIMIT {PAGE}"
        page = self._session.fetch(f"{sql} {ending}")
        while page:
            yield page
            page = self._session.fetch(f"{sql} WHERE number > ? {ending}", page[-1][0])

    def get(self, ids: Iterable[str]) -> Iterator[tuple[str, Record | None]]:
        """Yield each id with its row or `None`, in the order asked for."""
        wanted = list(ids)
        for first in range(0, len(wanted), PAGE):
            part, sql = wanted[first : first + PAGE], f"SELECT {_COLUMNS} FROM actors_old_tasks"
            found = {
                row[0]: _record(row) for row in self._session.fetch(f"{sql} WHERE id IN ?", part)
            }
            yield from ((each, found.get(each)) for each in part)


def _record(row: Sequence[Any]) -> Record:
    """On SQLite a damaged column may hold a value of any type."""
    task_id, added, *texts, prunable_at = row
    texts = [None if each is None else str(each) for each in texts]
    added, prunable_at = (each if type(each) is int else None for each in (added, prunable_at))
    return Record._make([str(task_id), added or 0, *texts, prunable_at])


def decoded(text: str | None, kind: type[T]) -> T | None:
    """Decode JSON text as `kind`. Return `None` if the text is absent or damaged."""
    try:
        found: T = _decoder(kind).decode(text or "")  # type: ignore[arg-type]
    except (msgspec.DecodeError, RecursionError):
        return None
    return found


@functools.cache
def _decoder(kind: type[Any]) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(kind)
