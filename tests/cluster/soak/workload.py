"""The tasks of a soak, and what is expected of them."""

import uuid
from collections import defaultdict

import anyio

from actors import After, Every, Group, Limit, Once, OnMail, Task, TaskSpec, stored, task
from tests.cluster import jobs

CONCURRENCY = 5
"""Of each node."""
NARROW = Group("narrow", concurrency=2)

STARTS_PER_SECOND = 4
A, B = Limit("a", concurrency=2), Limit("b", concurrency=3)
RATE = Limit("rate", rate=f"{STARTS_PER_SECOND}/s")
LIMITS = [[A, B], [B, A], [A], [B], [B], [B, RATE], [RATE]]

ONE_SHOTS, REPEATING, TIMES, INTERVAL, BOUNCES = 14, 2, 4, 0.25, 3
ACCOUNTS, PAYMENTS = 3, 4
TO_RETRY, TO_CANCEL = "retried-", "cancelled-"
"""How the ids begin of the tasks that wait for a change in bulk."""
LONG = {"seconds": 0.4, "label": "long"}
"""A fault comes when such a run has started, so that there is something to lose."""


def note_number(numbers, sender, number):
    """Keeps each sender's numbers as stretches without a gap."""
    stretches = numbers.setdefault(sender, [[0, 0]])
    if stretches[-1][1] != number:
        stretches.append([number, number])
    stretches[-1][1] += 1


async def count(ctx):
    for sender, number in ctx.inbox:
        note_number(ctx.state, sender, number)


class Tally(Task):
    """The senders call it, in the transactions in which they post to `count`."""

    numbers: dict[str, list[list[int]]] = stored(factory=dict)

    async def count(self, sender, number):
        note_number(self.numbers, sender, number)


class Account(Task):
    balance: int = stored(default=0)
    paid: list[str] = stored(factory=list)

    async def pay(self, ctx, to, amount, seconds, label=None):
        self.paid.append(ctx.task_id)
        self.balance -= amount
        ctx.then(Account.at(to).deposit, id=f"deposit-{ctx.task_id}", data={"amount": amount})
        await jobs.work(ctx, seconds)

    async def deposit(self, ctx, amount):
        self.balance += amount
        await jobs.work(ctx)


async def serve(ctx):
    with jobs.noted(ctx):
        for task_id in "ping", "pong":
            ctx.post(task_id, BOUNCES - 1)


async def bounce(ctx, to):
    """Each letter says how many more times it is to go back."""
    for left in ctx.inbox:
        ctx.state["got"] = ctx.state.get("got", 0) + 1
        if left:
            ctx.post(to, left - 1)


async def draw(previous: str) -> str:
    await anyio.sleep(0.1)
    return uuid.uuid4().hex


@task(process="pool")
def draw_in_pool(previous: str) -> str:
    return uuid.uuid4().hex


async def flow(ctx):
    """Each result is the next argument, so a saved step that ran again would be a mismatch."""
    token = await ctx.step(draw, await ctx.step(draw, ""))
    await ctx.sleep(0.2)
    token = await ctx.call(draw, await ctx.step(draw, token))
    await ctx.step(draw, await ctx.call(draw_in_pool, token))
    await jobs.work(ctx)


RECEIVERS = {
    "counter": TaskSpec(count, OnMail(), id="counter"),
    "ping": TaskSpec(bounce, OnMail(), id="ping", data={"to": "pong"}),
    "pong": TaskSpec(bounce, OnMail(), id="pong", data={"to": "ping"}),
}
LASTING = [*RECEIVERS, "Tally/all"]
"""The tasks that go on from round to round."""


class Workload:
    """That of one round. Its methods return tasks to add, and note what they are to do."""

    def __init__(self, random):
        self._random = random
        self.expected = {}  # occurrences by task
        self.limited = defaultdict(set)  # the tasks of each limit, and of the narrow group
        self.followed = {}  # the ids that each task with `After` names
        self.endless = set()  # those of them that follow repeating tasks, and the accounts
        self.accounts = {}  # the state in which each is to end
        self.calls = defaultdict(set)  # by account

    def wave(self, wave):
        once = [self._one_shot(f"once-{wave}-{n}", n) for n in range(ONE_SHOTS)]
        every = [self._repeating(f"every-{wave}-{n}") for n in range(REPEATING)]
        self.endless.add(f"after-every-{wave}")
        return [
            *once,
            *every,
            self._join(f"after-once-{wave}", f"once-{wave}", ONE_SHOTS, runs=1),
            self._join(f"after-every-{wave}", f"every-{wave}", REPEATING, runs=TIMES),
            self._spec(serve, Once(), f"serve-{wave}"),
            self._spec(flow, Once(), f"flow-{wave}"),
            self._spec(jobs.fail_at_first, Once(), f"{TO_RETRY}{wave}"),
            TaskSpec(jobs.work, Once(after="1h"), id=f"{TO_CANCEL}{wave}", if_exists="keep"),
            *(self._payment(f"pay-{wave}-{n}", n) for n in range(PAYMENTS)),
        ]

    def held(self, ids, limits=()):
        """Tasks that run until they are released."""
        return [self._spec(jobs.hold, Once(), task_id, limits=limits) for task_id in ids]

    def _one_shot(self, task_id, number):
        if number < 2:
            return self._spec(jobs.work, Once(), task_id, data=LONG)
        choice = self._random.choice
        data = choice([{"seconds": 0}, {"seconds": 0.05}, LONG])
        when = Once(after=choice([0, self._random.uniform(0, 2)]))
        limits = choice(LIMITS) if number < 9 else []
        return self._spec(jobs.work, when, task_id, limits=limits, data=data)

    def _payment(self, task_id, number):
        payer, payee = number % ACCOUNTS, self._random.randrange(ACCOUNTS)
        amount = self._random.randint(1, 1000)
        self._account(payer, task_id, -amount)["paid"].append(task_id)
        self._account(payee, f"deposit-{task_id}", amount)
        self.expected[f"deposit-{task_id}"] = 1
        data = {"to": payee, "amount": amount} | ({"seconds": 0.05} if number else LONG)
        return self._spec(Account.at(payer).pay, Once(), task_id, data=data)

    def _account(self, key, call, change):
        self.endless.add(actor := f"Account/{key}")
        self.calls[actor].add(call)
        state = self.accounts.setdefault(actor, {"balance": 0, "paid": []})
        state["balance"] += change
        return state

    def _repeating(self, task_id):
        self.limited[NARROW].add(task_id)
        options = {"data": {"seconds": 0.1}, "overlap": "allow", "catch_up": "all"}
        when = Every(INTERVAL, times=TIMES)
        return self._spec(jobs.work, when, task_id, runs=TIMES, group=NARROW.name, **options)

    def _join(self, task_id, prefix, count, runs):
        ids = self.followed[task_id] = [f"{prefix}-{n}" for n in range(count)]
        return self._spec(jobs.work, After(*ids), task_id, runs=runs)

    def _spec(self, code, when, task_id, *, runs=1, limits=(), **options):
        self.expected[task_id] = runs
        for limit in limits:
            self.limited[limit].add(task_id)
        # With "keep" it can be added again, after a commit of unknown outcome.
        return TaskSpec(code, when, id=task_id, limit=list(limits), if_exists="keep", **options)
