"""A node on the system clock, for the released code to run. A line of input ends a run."""

import os
import sys

import trio

import actors

HELD = ("ends late", "never ends")


def say(*words):
    os.write(1, f"{' '.join(map(str, words))}\n".encode())


async def hold(ctx):
    ctx.state["node"] = ctx.shared["node"]
    ctx.then(follow, id=f"after {ctx.task_id}")
    if ctx.shared["node"] == "old":
        say("holding", ctx.task_id)
        await (ctx.shared["go"].wait() if ctx.task_id == "ends late" else trio.sleep_forever())


async def follow(ctx):
    say("followed on", ctx.shared["node"])


async def obey(scheduler, go):
    for task_id in HELD:  # by name, since this module is __main__ here
        await scheduler.add(f"{__spec__.name}:hold", actors.Once(), id=task_id)
    await trio.to_thread.run_sync(sys.stdin.readline, abandon_on_cancel=True)
    go.set()


def main(url, lease):
    go = trio.Event()

    async def plugin(scheduler):
        await obey(scheduler, go)

    options = {"node": "old", "lease": float(lease), "poll": 0.05}
    actors.run(store=url, shared={"node": "old", "go": go}, plugins=[plugin], **options)


if __name__ == "__main__":
    main(*sys.argv[1:])
