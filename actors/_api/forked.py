"""What is left of a scheduler in the child of a fork, where its thread is not."""

from typing import Any, TypeVar

from actors._api.blocking_calls import Call
from actors._api.client import Client
from actors._db.database import Database
from actors._engine.carry import Carry

T = TypeVar("T")


class Forked:
    """It has the methods of a client of the scheduler's store, and refuses the others."""

    def __init__(self, database: Database | None, carry: Carry) -> None:
        self._durable = None if database is None else Client(database, None, carry)

    def __getattr__(self, name: str) -> Any:
        if not hasattr(commands := self._client()._async, name):
            raise RuntimeError(
                "this scheduler was opened before a fork, and runs in the parent process: "
                f"{name.lstrip('_')} can be called only there"
            )
        return getattr(commands, name)

    def call(self, call: Call[T]) -> T:
        return self._client()._call(call)

    def _client(self) -> Client:
        if self._durable is None:
            raise RuntimeError(
                "this scheduler was opened before a fork, and its tasks are in the memory of the "
                "parent process: give it a durable store, or open it after the fork"
            )
        return self._durable
