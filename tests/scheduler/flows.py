"""Steps and children for the tests of durable functions. Each notes that it has run."""

import anyio
import attrs

import actors
from tests.scheduler.helpers import Boom, steady


@attrs.frozen
class Payment:
    user: int


async def mark(ctx, text, seconds=0):
    ctx.shared["notes"].append(text)
    await anyio.sleep(seconds)
    return text


def charge(ctx, user: int) -> Payment:
    ctx.shared["notes"].append(f"charge {user}")
    return Payment(user)


async def refund(ctx, payment: Payment):
    ctx.shared["notes"].append(f"refund {payment.user}")


async def fragile(ctx, fails):
    """Notes its key, and fails the first `fails` times."""
    ctx.shared["notes"].append(key := actors.current().key)
    if ctx.shared["notes"].count(key) <= fails:
        raise Boom("declined", 7)
    return "fine"


@actors.task(retry=steady(2, delay=100))
async def persistent(ctx, fails):
    return await fragile(ctx, fails)


async def square(number: int) -> int:
    if number < 0:
        raise Boom
    return number * number


async def deployed(ctx):
    """Its body is whatever the test has deployed last."""
    return await ctx.shared["deployed"][-1](ctx)


def deploy(lab, body):
    lab.shared.setdefault("deployed", []).append(body)
    return deployed


async def onboard(ctx, user: int) -> str:
    payment = await ctx.step(charge, user)
    ctx.undo(refund, payment)
    await ctx.sleep("3d")
    if await ctx.receive("approval", timeout="2d") != "yes":
        raise Boom
    return await ctx.step(mark, "active")


def onboard_in_thread(ctx, user: int) -> str:
    payment = ctx.step(charge, user)
    ctx.undo(refund, payment)
    ctx.sleep("3d")
    if ctx.blocking.receive("approval", timeout="2d") != "yes":
        raise Boom
    return ctx.step(mark, "active")
