"""Tasks for processes of their own, which import this module."""

import contextlib
import dataclasses
import io
import os
import signal
from decimal import Decimal
from urllib.error import HTTPError

import anyio

from actors import Retry, Snooze, Task, stored


class Declined(Exception):
    def __init__(self, *, code):
        self.code = code

    def __str__(self):
        return f"code {self.code}"


class Count(Task):
    process = True

    @contextlib.asynccontextmanager
    async def lifespan(self):
        print("open")
        yield
        print("close")

    def run(self, ctx):
        ctx.log.info("adding %r", self.data["step"])
        ctx.state["total"] = ctx.state.get("total", Decimal()) + self.data["step"]
        ctx.state["pid"] = os.getpid()

    def commit(self, ctx):
        print("commit")


class Flaky(Task):
    process = True
    retry = Retry(5, delay=0, on=Declined)

    async def run(self, ctx):
        if ctx.attempt == 1:
            raise Declined(code=51)
        if ctx.attempt == 2:
            raise Snooze(0)
        ctx.then(follow, id="follow", data={"keys": (ctx.key, ctx.failures)})


class Hang(Task):
    process = True

    async def run(self, ctx):
        with open(self.data["fifo"], "w") as fifo:
            fifo.write("up")
        await anyio.sleep_forever()

    async def rollback(self, ctx, error):
        print("rolled back")


async def follow(keys):
    pass


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def set_up():
    os.environ["SET_UP"] = "yes"


def show_set_up():
    print(os.environ["SET_UP"])


def pass_on(ctx):
    ctx.post("box", [list(ctx.inbox), dict(ctx.results)])
    return Decimal(2)


async def keep_mail(ctx):
    ctx.state["mail"] = [*ctx.state.get("mail", ()), *ctx.inbox]


async def chat(ctx):
    print("started")
    ctx.progress(1)
    await anyio.sleep_forever()


class Bank:
    @dataclasses.dataclass
    class Closed(Exception):
        until: str

        def __new__(cls, *, until):
            return super().__new__(cls)

        def __str__(self):
            return f"until {self.until}"


def fail_oddly(ctx):
    if ctx.attempt == 1:
        raise HTTPError("http://localhost/", 404, "Not Found", {}, io.BytesIO())
    if ctx.attempt == 2:
        raise Bank.Closed(until="Monday")
    raise ExceptionGroup("both", [KeyError(1), ValueError(2)])


def print_variables():
    print(*os.environ)


def log_line(path: str, text: str) -> str:
    with open(path, "a") as file:
        print(text, file=file)
    return text


async def approve(ctx, path: str) -> list[str]:
    charged = await ctx.step(log_line, path, "charge")
    ctx.undo(log_line, path, "refund")
    await ctx.sleep(0.1)
    shipped = await ctx.call(log_line, path, "ship")
    if await ctx.receive("approval") != "yes":
        raise PermissionError
    return [charged, shipped]


def die_after_a_step(ctx, path: str) -> None:
    ctx.step(log_line, path, "charge")
    ctx.undo(log_line, path, "refund")
    if ctx.attempt == 1 and "died" not in open(path).read():  # noqa: SIM115
        log_line(path, "died")
        os._exit(1)
    ctx.sleep("1h")


class Purse(Task):
    process = True
    coins: list[Decimal] = stored(factory=list)

    def put(self, coin: Decimal) -> tuple[str, Decimal, int]:
        self.coins.append(coin)
        if coin < 0:
            raise Declined(code=1)
        return self.key, sum(self.coins), os.getpid()
