"""What happens after the request has been answered."""

import asyncio
from decimal import Decimal
from typing import Annotated

from pydantic import BaseModel, Field

import actors
from demo.shop import database

SECONDS_AN_ITEM = 0.5


class Order(BaseModel):
    customer: str = "guest"
    items: dict[str, Annotated[int, Field(ge=1, le=1000)]] = Field(min_length=1)
    """How many of each product."""


class Receipt(BaseModel):
    customer: str
    total: Decimal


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
