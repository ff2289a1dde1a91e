"""A node on the system clock, for the released code to run. It obeys lines of input:

go        let the run of "ends late" end
health    print its health
add       add a task
"""

import logging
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
        try:
            await (ctx.shared["go"].wait() if ctx.task_id == "ends late" else trio.sleep_forever())
        finally:
            say("let go of", ctx.task_id)


async def follow(ctx):
    say("followed on", ctx.shared["node"])


async def obey(scheduler, go):
    for task_id in HELD:  # by name, since this module is __main__ here
        await scheduler.add(f"{__spec__.name}:hold", actors.Once(), id=task_id)
    while line := await trio.to_thread.run_sync(sys.stdin.readline, abandon_on_cancel=True):
        if line == "go\n":
            go.set()
        elif line == "health\n":
            say("health:", await scheduler.health())
        else:
            try:
                say("added", await scheduler.add("os:getpid", actors.Once(), id="from the old"))
            except actors.StoreError as error:
                say("refused:", error)


def main(url, lease):
    logging.basicConfig(format="%(levelname)s %(message)s")
    logging.getLogger("actors").setLevel("DEBUG")
    go = trio.Event()

    async def plugin(scheduler):
        await obey(scheduler, go)

    # At its stop it would try for all of its grace to store the results of its runs.
    options = {"node": "old", "lease": float(lease), "poll": 0.05, "grace": 0}
    actors.run(store=url, shared={"node": "old", "go": go}, plugins=[plugin], **options)


if __name__ == "__main__":
    main(*sys.argv[1:])
