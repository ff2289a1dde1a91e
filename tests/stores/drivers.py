"""Each kind of connection that a client can borrow, behind one async interface."""

import asyncio
import contextlib
import inspect
import sqlite3
import urllib.parse

import aiosqlite
import asyncpg
import psycopg
import psycopg2
import psycopg2.extras
import sqlalchemy
from sqlalchemy import orm
from sqlalchemy.ext import asyncio as sqlalchemy_asyncio

import actors

ON_SQLITE = [
    "sqlite3",
    "aiosqlite",
    "Session+pysqlite",
    "Connection+pysqlite",
    "AsyncSession+aiosqlite",
    "AsyncConnection+aiosqlite",
]
ON_POSTGRES = [
    "psycopg",
    "psycopg2",
    "psycopg_async",
    "asyncpg",
    "asyncpg_pool",
    "Session+psycopg",
    "Connection+psycopg2",
    "scoped_session+psycopg",
    "AsyncSession+asyncpg",
    "AsyncConnection+asyncpg",
    "AsyncConnection+psycopg",
    "async_scoped_session+asyncpg",
]


def is_async(kind):
    return "async" in kind.lower() or "aio" in kind


async def done(result):
    return await result if inspect.isawaitable(result) else result


class Awaited:
    """A blocking client, with methods to await."""

    def __init__(self, client):
        self._client = client

    def __getattr__(self, name):
        return lambda *args, **kwargs: done(getattr(self._client, name)(*args, **kwargs))


class Application:
    """It has one connection, and is always in a transaction or about to begin one."""

    def __init__(self, kind, connection):
        self.kind, self.connection = kind, connection

    def client(self, **options):
        if is_async(self.kind):
            return actors.connect_async(self.connection, **options)
        return Awaited(actors.connect(self.connection, **options))

    async def execute(self, sql):
        if self.kind == "psycopg2":
            self.connection.cursor().execute(sql)
        else:
            await done(self.connection.execute(sqlalchemy.text(sql) if "+" in self.kind else sql))

    async def commit(self):
        await self._end("commit")

    async def rollback(self):
        await self._end("rollback")

    async def _end(self, how):
        if self.kind.startswith("asyncpg"):
            await self.execute(f"{how}; BEGIN")
        else:
            await done(getattr(self.connection, how)())


@contextlib.asynccontextmanager
async def application(kind, url):
    async with contextlib.AsyncExitStack() as stack:
        connection = await (_of_sqlalchemy if "+" in kind else _of_driver)(kind, url, stack)
        stack.push_async_callback(lambda: done(connection.close()))
        app = Application(kind, connection)
        if kind.startswith("asyncpg"):
            await app.execute("BEGIN")
        yield app


def for_asyncpg(url):
    address, _, query = url.partition("?")
    schema = urllib.parse.unquote(query).partition("search_path=")[2]
    return address, {"server_settings": {"search_path": schema} if schema else {}}


async def _of_driver(kind, url, stack):
    address, options = for_asyncpg(url)
    match kind:
        case "sqlite3":
            return sqlite3.connect(url.removeprefix("sqlite:///"))
        case "aiosqlite":
            return await aiosqlite.connect(url.removeprefix("sqlite:///"))
        case "psycopg":
            return psycopg.connect(url, row_factory=psycopg.rows.dict_row)
        case "psycopg2":
            return psycopg2.connect(url, cursor_factory=psycopg2.extras.RealDictCursor)
        case "psycopg_async":
            return await psycopg.AsyncConnection.connect(url, row_factory=psycopg.rows.dict_row)
        case "asyncpg":
            return await asyncpg.connect(address, **options)
    pool = await stack.enter_async_context(asyncpg.create_pool(address, min_size=1, **options))
    return await pool.acquire()


async def _of_sqlalchemy(kind, url, stack):
    wrapper, driver = kind.split("+")
    url, options = for_asyncpg(url) if driver == "asyncpg" else (url, {})
    create = sqlalchemy_asyncio.create_async_engine if is_async(kind) else sqlalchemy.create_engine
    engine = create(url.replace("://", f"+{driver}://"), connect_args=options)
    stack.push_async_callback(lambda: done(engine.dispose()))
    match wrapper:
        case "Session":
            return orm.Session(engine)
        case "scoped_session":
            return orm.scoped_session(orm.sessionmaker(engine))
        case "AsyncSession":
            return sqlalchemy_asyncio.AsyncSession(engine)
        case "async_scoped_session":
            maker = sqlalchemy_asyncio.async_sessionmaker(engine)
            return sqlalchemy_asyncio.async_scoped_session(maker, asyncio.current_task)
    return await done(engine.connect())
