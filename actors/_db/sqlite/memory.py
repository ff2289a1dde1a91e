"""The store in memory: SQLite's `:memory:`, so that it runs the code that a durable store runs."""

import functools
import sqlite3
import threading
import weakref
from collections.abc import Collection, Sequence
from typing import Any

from msgspec.structs import replace

from actors._db.database import Database, T, Work
from actors._db.session import Claimed, Demand, Key
from actors._db.sqlite.statements import BATCH, SqliteSession
from actors._db.tables import JOBS, TASKS, JobRow, R, Row, Table, TaskRow
from actors._tasks.packing import Packed

_PACKED: dict[Table[Any], tuple[str, ...]] = {
    table: tuple(each.name for each in table.columns.values() if each.kind is Packed)
    for table in (TASKS, JOBS)
}
_UNSET: dict[Table[Any], dict[str, None]] = {
    table: dict.fromkeys(names) for table, names in _PACKED.items()
}


class _MemorySession(SqliteSession):
    """Keeps the packed columns in a dictionary, since they may be lambdas or any other objects."""

    def __init__(self) -> None:
        self.connection = sqlite3.connect(
            ":memory:", isolation_level=None, check_same_thread=False, cached_statements=256
        )
        self._cursor = self.connection.cursor()
        # A write saves a copy of each page that it changes, so small pages make it quick. A COMMIT
        # may visit every page, so each write is a savepoint in one transaction that never ends.
        self._cursor.executescript("PRAGMA page_size = 1024; PRAGMA temp_store = MEMORY; BEGIN")
        self._writing = False
        self._new_tasks: list[TaskRow] = []
        self._new_jobs: list[JobRow] = []
        self._objects: dict[object, tuple[Any, ...]] = {}
        self._undo: list[tuple[object, tuple[Any, ...]]] = []

    def _send(self, sql: str, parameters: Any) -> list[Any]:
        if self._new_tasks:
            self._insert_new()
        return self._cursor.execute(sql, parameters).fetchall()

    def begin(self) -> None:
        if not self._writing:
            self._send("SAVEPOINT writing", ())
            self._writing = True

    def commit(self) -> None:
        if self._writing:
            self._writing = False
            self._cursor.execute("RELEASE writing")
        self._undo.clear()

    def roll_back(self) -> None:
        if self._writing:
            self._cursor.execute("ROLLBACK TO writing")
        for key, objects in reversed(self._undo):
            self._store(key, objects)
        self.commit()

    def announce(self, ids: Collection[str] | None) -> None:
        """No other process can be listening."""

    def _load(self, kind: type[R], table: Table[Any], source: str, *parameters: object) -> list[R]:
        rows = super()._load(kind, table, source, *parameters)
        if wanted := _packed_fields(kind, table):
            for row in rows:
                objects = self._objects.get(_address(table.key_of(row)), ())
                for at, name in wanted:
                    if at < len(objects):
                        setattr(row, name, objects[at])
        return rows

    def _claim(self, demand: Demand) -> list[Claimed]:
        for job in (claimed := super()._claim(demand)):
            job.definition, _, job.data, job.state, *_ = *self._objects[job.task_id], None, None
        return claimed

    def add_new(self, task: TaskRow, job: JobRow | None) -> bool:
        """Buffer the rows until the next statement, so that a series of adds shares one insert."""
        if task.id in self._objects:
            return False
        if len(self._new_tasks) >= BATCH:
            self._insert_new()
        self._store_objects(TASKS, task)
        self._new_tasks.append(replace(task, **_UNSET[TASKS]))
        self._new_jobs += [job] if job else ()
        return True

    def _insert_new(self) -> None:
        tasks, jobs, self._new_tasks, self._new_jobs = self._new_tasks, self._new_jobs, [], []
        super().insert(TASKS, tasks)
        super().insert(JOBS, jobs)

    def insert(self, table: Table[R], rows: Sequence[R]) -> None:
        if table in _PACKED:
            for row in rows:
                self._store_objects(table, row)
            rows = [replace(row, **_UNSET[table]) for row in rows]
        super().insert(table, rows)

    def update(self, table: Table[Any], columns: Sequence[str], rows: Sequence[Key]) -> None:
        names, start = _PACKED.get(table, ()), len(table.key)
        if packed := {at: name for at, name in enumerate(columns, start) if name in names}:
            for row in rows:
                address = _address(tuple(row[:start]))
                objects = _UNSET[table] | dict(
                    zip(names, self._objects.get(address, ()), strict=False)
                )
                objects |= {name: row[at] for at, name in packed.items()}
                self._change(address, list(objects.values()))
            rows = [[None if at in packed else each for at, each in enumerate(row)] for row in rows]
        super().update(table, columns, rows)

    def delete(self, table: Table[Any], keys: Collection[Key]) -> None:
        if table in _PACKED:
            for address in filter(self._objects.__contains__, map(_address, keys)):
                self._change(address, [])
        super().delete(table, keys)

    def _store_objects(self, table: Table[R], row: R) -> None:
        objects = [getattr(row, name) for name in _PACKED[table]]
        self._change(_address(table.key_of(row)), objects)

    def _change(self, address: object, objects: list[Any]) -> None:
        while objects and objects[-1] is None:  # Most rows use only the first few columns.
            objects.pop()
        self._undo.append((address, self._objects.get(address, ())))
        self._store(address, tuple(objects))

    def _store(self, address: object, objects: tuple[Any, ...]) -> None:
        if objects:
            self._objects[address] = objects
        else:
            self._objects.pop(address, None)


@functools.cache
def _packed_fields(kind: type[Row], table: Table[Any]) -> list[tuple[int, str]]:
    names = _PACKED.get(table, ())
    return [(at, name) for at, name in enumerate(names) if name in kind.__struct_fields__]


def _address(key: Key) -> object:
    """Return a row's key in `_objects`. A task's is its bare id, which saves a tuple per task."""
    return key[0] if len(key) == 1 else key


class Memory(Database):
    """The store in memory. It is called directly on the loop, and stays readable after `close`."""

    durable = on_server = False

    def __init__(self) -> None:
        super().__init__("the store in memory", create=True)
        self._session = _MemorySession()
        self._lock = threading.RLock()
        weakref.finalize(self, self._session.connection.close)

    def inspect(self) -> int:
        return self.read(self.stored_format)

    def read(self, work: Work[T]) -> T:
        with self._lock:
            return work(self._session)

    def write(self, work: Work[T], *, size: int = 0, wait_for_locks: bool = True) -> T:
        with self._lock:
            try:
                result = work(self._session)
                self._session.commit()
            except BaseException:
                self._session.roll_back()
                raise
            return result

    def change_schema(self, work: Work[T]) -> T:
        return self.write(work)
