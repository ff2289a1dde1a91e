"""The tasks of the cluster tests. Each writes its start and its end to the ledger."""

import contextlib
import time

import anyio


@contextlib.contextmanager
def noted(ctx):
    ledger = ctx.shared["ledger"]
    ledger.note("start", ctx)
    try:
        yield ledger
    except BaseException:
        ledger.note("cut", ctx)
        raise
    ledger.note("end", ctx)


async def work(ctx, seconds=0, label=None):
    with noted(ctx):
        await anyio.sleep(seconds)


async def hold(ctx):
    """Runs until the test releases it, and then saves the name of its node."""
    with noted(ctx) as ledger:
        while not ledger.released(ctx):
            await anyio.sleep(0.02)
        ctx.state["node"] = ledger.node


def hold_a_thread(ctx):
    """Like `hold`, but it cannot be cancelled."""
    with noted(ctx) as ledger:
        while not ledger.released(ctx):
            time.sleep(0.02)
        ctx.state["node"] = ledger.node


async def block_the_loop(ctx, seconds):
    with noted(ctx):
        time.sleep(seconds)


async def hand_on(ctx, to, group="default"):
    with noted(ctx):
        ctx.then(work, id=to, group=group)


async def fail_at_first(ctx):
    with noted(ctx):
        if ctx.attempt == 1:
            raise OSError("not yet: \0 \udcff é")  # text that a database may refuse


async def noted_step(ctx, name):
    ledger = ctx.shared["ledger"]
    ledger.note(name, ctx)
    while name == "ship" and not ledger.released(ctx):
        await anyio.sleep(0.02)
    return ledger.node


async def order(ctx):
    """Its second step runs until the test releases it. It returns the nodes of its steps."""
    charged = await ctx.step(noted_step, "charge")
    ctx.undo(work, label="refund")
    return [charged, await ctx.step(noted_step, "ship")]
