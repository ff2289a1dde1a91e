"""Classes for the tests of addressed actors."""

import contextlib

import anyio
import attrs

import actors
from actors import Every, Task, stored
from tests.scheduler.helpers import Boom, steady


@attrs.frozen
class Item:
    name: str
    price: int = 1


class Cart(Task):
    items: list[Item] = stored(factory=list)

    async def add(self, item: Item) -> int:
        self.items.append(item)
        return len(self.items)

    def contents(self) -> list[Item]:
        return self.items

    async def expire(self) -> None:
        del self.items


class Log(Task):
    """Each call takes `seconds`, and fails its first `fails` attempts after it has written."""

    lines: list[str] = stored(factory=list)

    async def write(self, ctx, line, seconds=0, fails=0):
        self.lines.append(line)
        await anyio.sleep(seconds)
        if ctx.attempt <= fails:
            raise Boom
        self.shared["notes"].append(f"{self.key}:{line}")
        return self.lines

    @actors.task(retry=steady(2, delay=10))
    async def insist(self, ctx, line, fails):
        return await self.write(ctx, line, fails=fails)

    async def write_after_sleep(self, ctx, line):
        self.lines.append(line)
        await ctx.sleep(10)

    async def ask(self, ctx, other, seconds=0):
        await ctx.sleep(seconds)
        return await ctx.call(Log.at(other).write, "asked")

    async def ask_through_child(self, ctx):
        return await ctx.call(write_to, self.key)

    async def wait_for_own_call(self, ctx):
        await (await ctx.scheduler.submit(Log.at(self.key).write, "own")).result()

    async def write_and_undo(self, ctx):
        ctx.undo(Log.at(self.key).write, "undone")
        raise Boom

    async def write_in_step(self, ctx):
        await ctx.step(self.write, "in a step")

    async def receive(self, message):
        if message is not None:
            self.lines.append(message)
        return list(self.lines)


async def write_to(ctx, key):
    return await ctx.call(Log.at(key).write, "from a child")


class Ticker(Log):
    schedule = Every(10)

    async def run(self, ctx):
        await self.write(ctx, "tick", seconds=3)


class Account(Task):
    balance: int = stored(default=100)

    async def pay(self, ctx, to: str, amount: int, fails: int = 0) -> None:
        self.balance -= amount
        ctx.then(Account.at(to).deposit, data={"amount": amount})
        if ctx.attempt <= fails:
            raise Boom

    async def deposit(self, amount: int) -> None:
        self.balance += amount


class Device(Task):
    """It stores nothing, and counts the calls that its instance has had."""

    calls = 0

    @contextlib.asynccontextmanager
    async def lifespan(self):
        self.shared["notes"].append(f"open {self.id}")
        try:
            yield
        finally:
            self.shared["notes"].append(f"close {self.id}")

    async def ping(self, seconds=0, fails=False):
        self.calls += 1
        await anyio.sleep(seconds)
        if fails:
            raise Boom
        return self.calls


async def call(scheduler, method, *args, **kwargs):
    return await (await scheduler.submit(method, *args, **kwargs)).result()
