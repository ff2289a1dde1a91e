"""The shop's own tables."""

import contextlib
from collections.abc import AsyncIterator
from pathlib import Path

import aiosqlite

SCHEMA = """
CREATE TABLE IF NOT EXISTS products (
    name TEXT PRIMARY KEY, cents INTEGER NOT NULL, stock INTEGER NOT NULL
);
CREATE TABLE IF NOT EXISTS orders (
    number INTEGER PRIMARY KEY, customer TEXT NOT NULL, key TEXT UNIQUE
);
INSERT OR IGNORE INTO products VALUES ('tea', 450, 100), ('cup', 1200, 20), ('pot', 3900, 1);
"""


class NotInStock(Exception):
    pass


async def create(path: Path) -> None:
    async with aiosqlite.connect(path) as connection:
        await connection.executescript(SCHEMA)


@contextlib.asynccontextmanager
async def transaction(path: Path) -> AsyncIterator[aiosqlite.Connection]:
    """It commits unless the block raises."""
    async with aiosqlite.connect(path) as connection:
        await connection.execute("BEGIN IMMEDIATE")
        yield connection
        await connection.commit()


async def find_order(connection: aiosqlite.Connection, key: str | None) -> int | None:
    rows = await connection.execute_fetchall("SELECT number FROM orders WHERE key = ?", [key])
    return next((row[0] for row in rows), None)


async def insert_order(connection: aiosqlite.Connection, customer: str, key: str | None) -> int:
    insert = "INSERT INTO orders (customer, key) VALUES (?, ?)"
    cursor = await connection.execute(insert, [customer, key])
    assert cursor.lastrowid is not None
    return cursor.lastrowid


async def take_from_stock(connection: aiosqlite.Connection, name: str, count: int) -> None:
    take = "UPDATE products SET stock = stock - :count WHERE name = :name AND stock >= :count"
    cursor = await connection.execute(take, {"name": name, "count": count})
    if not cursor.rowcount:
        raise NotInStock(f"{count} of {name!r} are not in stock")


async def prices(path: Path) -> dict[str, int]:
    """In cents, by name."""
    async with aiosqlite.connect(path) as connection:
        rows = await connection.execute_fetchall("SELECT name, cents FROM products")
    return {row[0]: row[1] for row in rows}
