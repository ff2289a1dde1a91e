"""The demo's tasks. Copy one, and put real work in place of its sleep."""

import random
import time

import trio

from actors import After, Context, DailyAt, Every, Limit, Once, Retry, Task


class Heartbeat(Task):
    """Fast and frequent, with the lowest priority."""

    schedule = Every("1s", immediately=True)

    async def run(self, ctx: Context) -> None:
        await trio.sleep(0.1)


class Report(Task):
    """Slow: it is still running when it next falls due."""

    schedule = Every("2s", immediately=True)
    priority = 10
    timeout = "30s"
    overlap = "skip"

    async def run(self, ctx: Context) -> None:
        await trio.sleep(3.9)


class Upload(Task):
    """Fails at random, and is retried after growing waits."""

    schedule = Every("7s", immediately=True)
    priority = 5
    retry = Retry(2, delay="1s", on=ConnectionError)

    async def run(self, ctx: Context) -> None:
        await trio.sleep(0.6)
        # The very first attempt always fails, so that even a short demo shows a retry.
        very_first = not ctx.state and not ctx.failures
        if very_first or random.random() < 0.4:
            raise ConnectionError("the server hung up")
        ctx.state["uploads"] = ctx.state.get("uploads", 0) + 1


class Backup(Task):
    """Daily, and a plain def, so it runs in a thread."""

    schedule = DailyAt("02:30", "Europe/Berlin")
    timeout = "10m"
    retry = 3

    def run(self, ctx: Context) -> None:
        for _ in range(10):
            if ctx.cancelled:  # a thread cannot be interrupted, so it asks
                return
            time.sleep(0.02)


class Extract(Task):
    """The start of a pipeline."""

    schedule = Every("5s")

    async def run(self, ctx: Context) -> None:
        await trio.sleep(0.2)


class Orders(Task):
    """Follows Extract, and calls an API that has a rate limit."""

    schedule = After("Extract")
    limit = Limit("api", rate="1/2s")

    async def run(self, ctx: Context) -> None:
        await trio.sleep(0.2)


class Users(Orders):
    """The same, so one of the two is held back."""


class Publish(Task):
    """The end of the pipeline: it waits for both."""

    schedule = After("Orders", "Users")

    async def run(self, ctx: Context) -> None:
        await trio.sleep(0.2)


class Checkout(Task):
    """A flow that fails in its third step, and goes on from there."""

    schedule = Once(after="8s")
    retry = Retry(1, delay="1s")

    async def run(self, ctx: Context) -> None:
        for action in "reserve", "charge", "ship":
            await ctx.step(self.perform, action)

    async def perform(self, ctx: Context, action: str) -> None:
        await trio.sleep(0.1)
        print(f"{'':18}{self.id:11}{'step':11}{action}")
        if action == "ship" and not ctx.failures:
            raise ConnectionError("the carrier is down")
