"""The client that works on the calling thread's connection, and so in its transaction."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

from asgiref.sync import sync_to_async
from django.db import DEFAULT_DB_ALIAS, connections

from actors._api.async_client import AsyncClient
from actors._api.client import Client, StoreClient, connect, without_waiting
from actors._db.callers.link import Link
from actors._db.callers.recognising import Caller
from actors._db.urls import database_on
from actors._engine.carry import Carry
from actors._errors import StoreError
from actors.django import _settings

T = TypeVar("T")


class _DjangoCaller(Caller):
    def __init__(self, alias: str) -> None:
        super().__init__(alias, awaited=False)

    def database(self) -> str:
        return str(self.in_scope().vendor)

    def in_scope(self) -> Any:
        return connections[self._given]

    def borrow(self) -> Link:
        connection = self.in_scope()
        connection.validate_no_broken_transaction()
        # Opening a cursor connects, checks the connection's health, and fails in a test that allows
        # no database.
        connection.cursor().close()
        return Caller(connection.connection, awaited=False).borrow()


class _OnDatabase(StoreClient):
    _caller: _DjangoCaller

    async def _run(self, work: Callable[[], T]) -> T:
        try:
            return work()
        except StoreError:
            # Without this flag, Django would keep a dead connection for all of CONN_MAX_AGE.
            self._caller.in_scope().errors_occurred = True
            raise


class _ProjectClient(Client):
    """A client that reads the settings at each call, since tests change them."""

    def __init__(self) -> None:
        pass

    def __repr__(self) -> str:
        return "<Client of the Django project>"

    @property
    def _async(self) -> StoreClient:  # type: ignore[override]
        alias = _settings.database_alias()
        client = (
            _on_store(_settings.store())
            if alias is None
            else _on_database(alias, _settings.may_have_tables(alias))
        )
        client._intake.carry = Carry(_settings.imported("carry"))
        return client


client: Client = _ProjectClient()


class _InViewThread(AsyncClient):
    """The dashboard's client, whose calls go back to the view's thread and its connection."""

    def __init__(self, client: StoreClient) -> None:
        super().__init__(client._database, client._caller, client._intake.carry)
        self._client = client

    async def _run(self, work: Callable[[], T]) -> T:
        return await sync_to_async(lambda: without_waiting(lambda: self._client._run(work)))()


_in_view_thread = functools.cache(_InViewThread)


def async_client() -> AsyncClient:
    """Return the dashboard's client, which is the same while the settings name the same store."""
    return _in_view_thread(client._async)


@functools.cache
def _on_database(alias: str, create: bool) -> StoreClient:
    caller = _DjangoCaller(alias)
    return _OnDatabase(database_on(caller, create=create, notify=True), caller, Carry())


@functools.cache
def _on_store(store: Any) -> StoreClient:
    return connect(store)._async


def prepare(migrated: str) -> None:
    """Create or upgrade the tables when the database `migrated` is migrated.

    A separate store is prepared together with the default database.
    """
    alias = _settings.database_alias()
    if migrated == alias and _settings.may_have_tables(alias):
        own = _on_database(alias, True)
        own._opened(lambda: own._database.write(lambda session: session.begin()))
    elif alias is None and migrated == DEFAULT_DB_ALIAS:
        with connect(_settings.store()) as by_url:
            by_url.groups()
