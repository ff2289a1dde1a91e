"""The addressed actors of the cluster tests, and a program that calls the counter.

Its arguments are the URL, the number of calls, and how many of them go in each transaction of its
own, or 0 for none. It prints the replies as JSON, in the order of its calls.
"""

import contextlib
import json
import sys
import threading

import actors
from actors import Task, stored
from tests.cluster import jobs
from tests.cluster.node import die_with_the_test
from tests.cluster.soak.sender import connect


class Counter(Task):
    count: int = stored(default=0)
    stops: list[int] = stored(factory=list)

    async def stop_at(self, *counts):
        """The call that reaches one of these counts is held in its first attempt."""
        self.stops = list(counts)

    async def add(self, ctx) -> int:
        self.count += 1
        if self.count in self.stops and ctx.attempt == 1:
            await jobs.hold(ctx)
        return self.count


class Account(Task):
    balance: int = stored(default=100)

    async def pay(self, ctx, to, amount, held=False):
        self.balance -= amount
        ctx.then(Account.at(to).deposit, data={"amount": amount})
        if held and ctx.attempt == 1:
            await jobs.hold(ctx)

    async def deposit(self, amount):
        self.balance += amount


def main(url, calls, batch):
    threading.Thread(target=die_with_the_test, daemon=True).start()
    with actors.connect(url) as client, contextlib.closing(connect(url)) as connection:
        caller, ids = actors.connect(connection) if batch else client, []
        for number in range(1, calls + 1):
            ids.append(caller.submit(Counter.at("one").add).id)
            if batch and number % batch == 0:
                connection.commit()
        connection.commit()
        print(json.dumps([client.result(each) for each in ids]))


if __name__ == "__main__":
    main(sys.argv[1], *map(int, sys.argv[2:]))
