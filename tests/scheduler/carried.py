"""Tasks that report the context variables that they see. Some run in other processes."""

from contextvars import ContextVar

import actors

request_id = ContextVar("request_id", default=None)


def see():
    return request_id.get()


async def see_async():
    return request_id.get()


def overwrite():
    request_id.set("overwritten")


async def flow(ctx):
    ctx.then(see, id=f"after-{ctx.task_id}", keep_result=True)
    before = [await ctx.step(see), await ctx.step(see_async)]
    await ctx.sleep(0.01)
    return [*before, request_id.get(), await ctx.call(see), ctx.last_attempt]


class Seer(actors.Task):
    async def see(self):
        return request_id.get()
