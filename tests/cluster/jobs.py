"""The tasks of the cluster tests. Each writes its start and its end to the ledger."""

import contextlib
import time

import trio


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
        await trio.sleep(seconds)


async def hold(ctx):
    """Runs until the test releases it, and then saves the name of its node."""
    with noted(ctx) as ledger:
        while not ledger.released(ctx):
            await trio.sleep(0.02)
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


async def count(ctx):
    """Keeps the numbers that each sender's letters have, as stretches without a gap."""
    for sender, number in ctx.inbox:
        stretches = ctx.state.setdefault(sender, [[0, 0]])
        if stretches[-1][1] != number:
            stretches.append([number, number])
        stretches[-1][1] += 1


async def bounce(ctx, to):
    """Each letter says how many more times it is to go back."""
    for left in ctx.inbox:
        ctx.state["got"] = ctx.state.get("got", 0) + 1
        if left:
            ctx.post(to, left - 1)
