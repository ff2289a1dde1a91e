"""Placing an order, and packing it after the request has been answered."""

import asyncio
from decimal import Decimal
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, Field

import actors
from demo.shop import database

SECONDS_AN_ITEM = 0.5
MOST_OF_A_PRODUCT = 1000


class Order(BaseModel):
    customer: str = "guest"
    items: dict[str, Annotated[int, Field(ge=1, le=MOST_OF_A_PRODUCT)]] = Field(min_length=1)
    """How many of each product."""


class Receipt(BaseModel):
    customer: str
    total: Decimal


def packing_of(number: int) -> str:
    return f"pack-{number}"


async def place(path: Path, order: Order, key: str | None = None) -> int:
    """The order, its task and the change of stock are committed together, and once for a key."""
    async with database.transaction(path) as connection:
        if number := await database.find_order(connection, key):
            return number
        number = await database.insert_order(connection, order.customer, key)
        await actors.connect_async(connection).using(id=packing_of(number)).submit(pack, order)
        for name, count in order.items.items():
            await database.take_from_stock(connection, name, count)
    return number


@actors.task(retry=3, timeout="10m")
async def pack(ctx: actors.Context, order: Order) -> Receipt:
    """Pack an order, one item at a time."""
    items = [name for name, count in order.items.items() for _ in range(count)]
    for done, name in enumerate(items):
        ctx.progress(done, len(items), f"packing {name}")
        await asyncio.sleep(SECONDS_AN_ITEM)
    prices = await database.prices(ctx.shared["database"])
    cents = sum(prices[name] for name in items)
    return Receipt(customer=order.customer, total=Decimal(cents).scaleb(-2))
