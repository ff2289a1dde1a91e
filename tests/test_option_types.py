"""What type checkers make of a task's options, and of calls."""

import re
import subprocess
import sys

import pytest

from tests.programs import ROOT

PROGRAM = """
from typing import assert_type

import actors


@actors.task
def double(number: int) -> int:
    return 2 * number


@actors.task(schedule=actors.Every(5), overlap="queue", catch_up=actors.CatchUp.ALL)
async def greet(name: str = "you") -> str:
    return name


def chosen() -> str:
    return "queue"


class Backup(actors.Task):
    overlap = chosen()
    catch_up = "all"


async def main(scheduler: actors.Scheduler, ctx: actors.Context) -> None:
    assert_type(double(1), int)
    assert_type(await greet(name="Ada"), str)
    await scheduler.add(greet, overlap="allow", catch_up="skip", if_exists="keep")
    double("1")  # wrong
    await greet(nam="Ada")  # wrong
    await scheduler.add(greet, overlap="qeue")  # wrong
    await scheduler.add(greet, if_exists="kep")  # wrong
    ctx.then(greet, catch_up="al")  # wrong
    actors.TaskSpec(greet, overlap="qeue")  # wrong
    actors.task(overlap="qeue")  # wrong
    actors.task(retries=3)  # wrong


async def count(ctx: actors.Context, words: list[str]) -> int:
    return len(words)


async def calls(scheduler: actors.Scheduler, client: actors.AsyncClient) -> None:
    assert_type(await (await scheduler.submit(double, 1)).result(), int)
    assert_type(await (await client.submit(greet, name="Ada")).result(timeout=5), str)
    assert_type(await (await client.using(priority=1).submit(count, ["a"])).result(), int)
    assert_type(scheduler.blocking.submit(greet).result(), str)
    assert_type(actors.connect("").using(id="a").submit(count, words=[]).result(), int)
    await scheduler.submit("shop.jobs:anything", amount=1)
    await scheduler.submit(double, "1")  # wrong
    await scheduler.submit(greet, nam="Ada")  # wrong
    await client.submit(count, [1])  # wrong
    scheduler.blocking.submit(double)  # wrong
    scheduler.using(overlap="qeue")  # wrong


async def flow(ctx: actors.Context) -> None:
    assert_type(await ctx.step(double, 1), int)
    assert_type(await ctx.step(count, ["a"]), int)
    assert_type(await ctx.call(greet, name="Ada"), str)
    assert_type(await ctx.map(double, [1]), list[int])
    assert_type(ctx.blocking.step(greet), str)
    assert_type(ctx.blocking.step(count, ["a"]), int)
    await ctx.step(double, "1")  # wrong
    await ctx.call(greet, nam="Ada")  # wrong
    await ctx.map(double, ["1"])  # wrong
    ctx.undo(double)  # wrong


class Cart(actors.Task):
    items: list[str] = actors.stored(factory=list)
    visits: int = actors.stored(default=0)
    coupon: str | None = actors.stored(default=None)
    total: int = actors.stored(default="0")  # wrong
    names: list[str] = actors.stored(factory=dict)  # wrong

    async def add(self, item: str) -> int:
        assert_type(self.key, str)
        assert_type(self.items, list[str])
        self.visits = item  # wrong
        return len(self.items)

    def first(self, ctx: actors.Context, count: int) -> list[str]:
        return self.items[:count]


async def addressed(client: actors.AsyncClient, ctx: actors.Context) -> None:
    cart = Cart.at(7)
    assert_type(await (await client.submit(cart.add, "tea")).result(), int)
    assert_type(actors.connect("").submit(cart.first, count=1).result(), list[str])
    assert_type(await ctx.call(cart.add, "tea"), int)
    assert_type(await ctx.call(cart.first, 1), list[str])
    ctx.then(cart.add, data={"item": "tea"})
    ctx.undo(cart.add, "tea")
    Cart.at(1.5)  # wrong
    await client.submit(cart.ad, "tea")  # wrong
    await client.submit(cart.add, 1)  # wrong
    await client.submit(cart.first)  # wrong
    await ctx.call(cart.first, cont=1)  # wrong
"""


@pytest.mark.timeout(180)
@pytest.mark.parametrize(
    "checker",
    [["mypy", "--follow-imports=silent"], ["pyright", "--pythonpath", sys.executable]],
    ids=["mypy", "pyright"],
)
def test_a_checker_rejects_the_wrong_lines_and_no_others(checker, tmp_path):
    (file := tmp_path / "program.py").write_text(PROGRAM)
    command = [sys.executable, "-m", *checker, file]
    output = subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout
    rejected = {int(line) for line in re.findall(r"program\.py:(\d+):(?:\d+ -)? error", output)}
    wrong = {at for at, line in enumerate(PROGRAM.splitlines(), 1) if line.endswith("# wrong")}
    assert rejected == wrong, output
