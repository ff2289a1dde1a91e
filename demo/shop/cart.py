"""A cart for each customer. Its calls go one at a time, on however many servers."""

import os
from typing import Annotated

from pydantic import BaseModel, Field

import actors
from demo.shop import database
from demo.shop.tasks import MOST_OF_A_PRODUCT, Order, place

ABANDONED_AFTER = os.environ.get("SHOP_CART_LIFE", "1h")


class Item(BaseModel):
    name: str
    count: Annotated[int, Field(ge=1, le=MOST_OF_A_PRODUCT)] = 1


class Refusal(BaseModel):
    """It is an answer and not an error, so the call succeeds."""

    reason: str


class Cart(actors.Task):
    items: dict[str, int] = actors.stored(factory=dict)

    async def add(self, ctx: actors.Context, item: Item) -> dict[str, int]:
        self.items[item.name] = min(self.items.get(item.name, 0) + item.count, MOST_OF_A_PRODUCT)
        # The id is the same each time, so each item puts the expiry off.
        later = actors.Once(after=ABANDONED_AFTER)
        ctx.then(Cart.at(self.key).empty, later, id=f"expire-{self.key}")
        return self.items

    async def contents(self) -> dict[str, int]:
        return self.items

    async def check_out(self, ctx: actors.Context) -> int | Refusal:
        """Return the order's number. A call that a crash repeats has the same `ctx.key`."""
        if not self.items:
            return Refusal(reason="the cart is empty")
        order = Order(customer=self.key, items=self.items)
        try:
            number = await place(ctx.shared["database"], order, ctx.key)
        except database.NotInStock as error:
            return Refusal(reason=str(error))
        await self.empty()
        return number

    async def empty(self) -> None:
        del self.items
