"""Random programs of adds, calls, steering, failures and crashes, and what must hold through them.

Two programs in three prune after a second. A failure repeats with its seed.
CHAOS_SEEDS=1000 tries more of them.
"""

import contextlib
import itertools
import os
import random
from collections import Counter, defaultdict
from datetime import timedelta

import pytest
import trio

from actors import (
    After,
    Every,
    Group,
    Limit,
    Once,
    OnDemand,
    OnMail,
    Retry,
    Snooze,
    Task,
    TaskSpec,
    UnknownTask,
    open_scheduler,
    stored,
)
from actors._clock import VirtualClock
from actors._node.messages import Due, Reread
from actors.testing import crash

CONCURRENCY = 3
GROUPS = [Group("narrow", concurrency=1), Group("linked", strategy="one_for_all")]
PARTS = ["timer", "limiter", "store", "events", "leases", "groups", "default", "narrow", "linked"]
SEEDS = int(os.environ.get("CHAOS_SEEDS", "0"))

A, B = Limit("a", concurrency=2), Limit("b", concurrency=1, per="group")
ACCOUNTS = {f"Account/{key}": key for key in range(3)}
RELAYS = {"ping": "pong", "pong": "ping"}
LIMITS = {f"once-{n}": [[], [A], [A, B], [B, A]][n % 4] for n in range(12)}


class Planned(Exception):
    pass


class World:
    """What the tasks really did, kept apart from what the scheduler believes."""

    def __init__(self):
        self.running = []  # of every node
        self.violations = []
        self.hooks = defaultdict(list)  # by attempt
        self.commits = Counter()  # by job
        self.done = defaultdict(list)  # due times by task
        self.followed = Counter()
        self.flows = defaultdict(list)  # by task: what its steps, children and undos did
        self.letters = defaultdict(list)  # by node
        self.open_lifespans = 0

    @contextlib.contextmanager
    def busy(self, node, task_id, group):
        if any(other == task_id for _, other, _ in self.running):
            self.violations.append(f"{task_id} overlaps itself")
        self.running.append((node, task_id, group))
        groups = [each for place, _, each in self.running if place == node]
        if len(groups) > CONCURRENCY or groups.count("narrow") > 1:
            self.violations.append(f"over the limit: {self.running}")
        places = Counter(
            (limit, limit.per and each)
            for _, other, each in self.running
            for limit in LIMITS.get(other, ())
        )
        if any(count > limit.concurrency for (limit, _), count in places.items()):
            self.violations.append(f"over a limit of the cluster: {self.running}")
        try:
            yield
        finally:
            self.running.remove((node, task_id, group))


class Job(Task):
    retry = Retry(10, delay=0.5, factor=1)

    @contextlib.asynccontextmanager
    async def lifespan(self):
        self.world, self.node = self.shared["world"], self.shared["node"]
        self.world.open_lifespans += 1
        try:
            yield
        finally:
            self.world.open_lifespans -= 1

    async def run(self, ctx):
        self.world.hooks[ctx.key, ctx.attempt].append("run")
        with self.world.busy(self.node, self.id, self.data["group"]):
            if self.data["follows"]:
                ctx.then(follow, data={"key": ctx.key})
            await trio.sleep(self.data["seconds"])
        if ctx.attempt <= len(self.data["troubles"]):
            raise Planned if self.data["troubles"][ctx.attempt - 1] == "fail" else Snooze(1)

    async def commit(self, ctx):
        self.world.hooks[ctx.key, ctx.attempt].append("commit")
        self.world.commits[ctx.key, self.data["follows"]] += 1
        self.world.done[self.id].append(ctx.scheduled_for)

    async def rollback(self, ctx, error):
        self.world.hooks[ctx.key, ctx.attempt].append("rollback")
        with self.world.busy(self.node, self.id, self.data["group"]):
            await trio.sleep(0.2)

    async def receive(self, message):
        if any(run[:2] == (self.node, self.id) for run in self.world.running):
            self.world.violations.append(f"{self.id} got mail during a run")
        self.world.letters[self.node].append(message)


async def follow(ctx, key):
    ctx.shared["world"].followed[key] += 1


async def relay(ctx, to):
    """Keeps its letters, and sends those that came from a node on to the other relay."""
    for sender, number in ctx.inbox:
        ctx.state.setdefault(sender, []).append(number)
        if sender.startswith("node"):
            ctx.post(to, [f"relayed {sender}", number])
    await trio.sleep(0.3)
    if ctx.attempt == 1 and len(ctx.inbox) % 2 == 0:
        raise Planned


async def effect(ctx, flow, name):
    await trio.sleep(0.3)
    ctx.shared["world"].flows[flow].append(name)


async def flow(ctx, fails):
    for name in "ab":
        await ctx.step(effect, ctx.task_id, name)
        ctx.undo(effect, ctx.task_id, f"undo {name}")
        await ctx.sleep(0.5)
    await ctx.call(effect, ctx.task_id, await ctx.receive("name"))
    if ctx.attempt == 1 or fails:
        raise Planned


class Account(Task):
    retry = Job.retry
    balance: int = stored(default=0)
    paid: list[int] = stored(factory=list)

    async def pay(self, ctx, number, to, seconds, trouble):
        """It changes the attributes and adds the deposit before anything can go wrong."""
        self.paid.append(number)
        self.balance -= number
        ctx.then(Account.at(to).deposit, data={"amount": number})
        await self.work(seconds)
        if trouble == "sleep":
            await ctx.sleep(1)
        elif trouble == "fail" and ctx.attempt == 1:
            raise Planned

    async def deposit(self, amount):
        self.balance += amount
        await self.work(0.1)

    async def work(self, seconds):
        with self.shared["world"].busy(self.shared["node"], self.id, "default"):
            await trio.sleep(seconds)


def send_news(scheduler):
    """What a node does when it hears of a change. Under a virtual clock it does not listen."""
    scheduler._node.limiter.send(Due())
    scheduler._node.store_actor.send(Reread())


class Program:
    def __init__(self, seed, nodes, clock):
        self.random = random.Random(seed)
        self.nodes, self.clock = nodes, clock
        self.scheduler = nodes[0]  # the one that the current step goes through
        self.one_shots, self.moved, self.dropped = set(), set(), set()
        self.grids = {}  # repeating tasks that nothing steers, and all their due times
        self.sent = defaultdict(list)  # by node
        self.posted = {task_id: defaultdict(list) for task_id in RELAYS}  # and by sender
        self.flows = {}  # whether each fails
        self.accounts = defaultdict(lambda: {"balance": 0, "paid": []})  # as they are to end
        self.numbers = itertools.count(1)
        self.joins = {}  # the ids that each task with `After` names

    async def step(self):
        steps = [self.add, self.add, self.repeat, self.crash, self.crash, self.steer, self.steer]
        steps += [self.start_flow, self.pay, self.pay]
        self.scheduler = self.random.choice(self.nodes)
        await self.random.choice([*steps, self.tell, self.hold, self.post, self.post, self.join])()
        for other in self.nodes:
            if other is not self.scheduler and self.random.random() < 0.7:
                send_news(other)
        if self.random.random() < 0.4:
            await trio.sleep(self.random.choice([0.1, 0.5, 1]))
        for _ in range(self.random.randrange(4)):  # so that the next step lands inside an exchange
            await trio.lowlevel.checkpoint()

    def options(self):
        choice = self.random.choice
        group = choice(["default", "narrow", "linked"])
        data = {
            "group": group,
            "seconds": choice([0, 0, 0.5, 2]),
            "troubles": choice([[], [], ["fail"], ["fail", "snooze", "fail"]]),
            "follows": choice([False, True]),
        }
        return {"data": data, "group": group, "priority": choice([0, 1, 2])}

    async def add(self):
        task_id = f"once-{self.random.randrange(12)}"
        if task_id in self.one_shots:
            self.moved.add(task_id)
        self.one_shots.add(task_id)
        self.dropped.discard(task_id)
        when = Once(after=self.random.choice([0, 0, 0.5, 2]))
        await self.scheduler.add(Job, when, id=task_id, limit=LIMITS[task_id], **self.options())

    async def repeat(self):
        start = self.clock.now() + timedelta(seconds=2)  # the store may be restarting until then
        interval = timedelta(seconds=self.random.choice([1, 3]))
        schedule, specs = Every(interval, start=start, times=4), {}
        for _ in range(self.random.choice([1, 2])):
            task_id = f"every-{len(self.grids)}"
            self.grids[task_id] = [start + interval * count for count in range(4)]
            overlap = self.random.choice(["skip", "queue"])
            options = {"id": task_id, "overlap": overlap, "catch_up": "all", **self.options()}
            specs[task_id] = TaskSpec(Job, schedule, **options)
        await self.add_with_follower(specs)

    async def join(self):
        ids = [f"part-{len(self.joins)}-{n}" for n in range(3)]
        await self.add_with_follower(
            {each: TaskSpec(Job, Once(), id=each, **self.options()) for each in ids}
        )

    async def add_with_follower(self, specs):
        self.joins[task_id := f"after-{len(self.joins)}"] = list(specs)
        follower = TaskSpec(Job, After(*specs), id=task_id, **self.options())
        await self.scheduler.add_many([*specs.values(), follower])

    async def start_flow(self):
        self.flows[task_id := f"flow-{len(self.flows)}"] = fails = self.random.random() < 0.4
        retry = Retry(2, delay=0.5, factor=1)
        await self.scheduler.using(id=task_id, retry=retry).submit(flow, fails)
        await self.scheduler.post(task_id, "child", topic="name")

    async def pay(self):
        choice = self.random.choice
        for number in itertools.islice(self.numbers, self.random.randint(1, 3)):
            payer, payee = choice(list(ACCOUNTS)), choice(list(ACCOUNTS))
            how = choice([0, 0, 0.5]), choice([None, None, "fail", "sleep"])
            caller = self.scheduler.using(priority=choice([0, 1, 2]))
            await caller.submit(Account.at(ACCOUNTS[payer]).pay, number, ACCOUNTS[payee], *how)
            self.accounts[payer]["paid"].append(number)
            self.accounts[payer]["balance"] -= number
            self.accounts[payee]["balance"] += number

    async def post(self):
        receiver = self.random.choice(list(RELAYS))
        sender = f"node-{self.nodes.index(self.scheduler)}"
        for _ in range(self.random.randint(1, 3)):
            number = len(self.posted[receiver][sender])
            await self.scheduler.post(receiver, [sender, number])
            self.posted[receiver][sender].append(number)
            self.posted[RELAYS[receiver]][f"relayed {sender}"].append(number)

    async def crash(self):
        with contextlib.suppress(ValueError):  # a task that has no actor just now
            names = [*PARTS, *sorted(self.one_shots)[:2], *ACCOUNTS]
            await crash(self.scheduler, self.random.choice(names))

    async def steer(self):
        task_id = f"once-{self.random.randrange(12)}"
        verb = self.random.choice(["cancel", "interrupt", "pause", "resume", "run_now", "move"])
        with contextlib.suppress(UnknownTask):
            if verb == "move":
                await self.scheduler.reschedule(task_id, Once(after=1))
            else:
                await getattr(self.scheduler, verb)(task_id)
            if verb in ("cancel", "interrupt"):
                self.dropped.add(task_id)
            elif verb in ("run_now", "move"):
                self.moved.add(task_id)
                self.dropped.discard(task_id)

    async def tell(self):
        sent = self.sent[self.nodes.index(self.scheduler)]
        sent.append(len(sent))
        await self.scheduler.tell("inbox", sent[-1])
        await self.scheduler.run_now("inbox")

    async def hold(self):
        await self.random.choice([self.scheduler.standby, *[self.scheduler.activate] * 3])()

    async def let_everything_run(self):
        for node in self.nodes:
            await node.activate()
        for task in await self.scheduler.tasks():
            with contextlib.suppress(UnknownTask):  # It has just been pruned.
                await self.scheduler.resume(task.id)
        await trio.sleep(1000)


def check_joins(program, world):
    for task_id, ids in program.joins.items():
        if ids[0] in program.grids:
            complete = set.intersection(*(set(world.done[each]) for each in ids))
            assert sorted(world.done[task_id]) == sorted(complete), task_id
        else:
            assert [len(world.done[each]) for each in (task_id, *ids)] == [1] * 4, task_id


def check_flows(program, world):
    """A step whose result a crash has lost is done again, but no earlier one is."""
    for task_id, fails in program.flows.items():
        effects = [name for name, _ in itertools.groupby(world.flows[task_id])]
        assert effects == ["a", "b", "child", *["undo b", "undo a"] * fails], task_id


def check_accounts(program, tasks):
    """Each call has counted once and in its order, and each payment has arrived."""
    unused = program.accounts.default_factory()
    found = {task.id: {**unused, **task.state} for task in tasks if task.id in ACCOUNTS}
    assert found == program.accounts


async def check_program(seed, store, caplog, nodes=1, **options):
    random.seed(seed)  # the jitter
    trio._core._run._r.seed(seed)  # the order in which trio runs its tasks
    world, events, clock = World(), [], VirtualClock("2026-01-01T00:00Z")
    prunes = seed % 3 != 0
    options |= {"keep": 1, "keep_failed": 1} if prunes else {}
    async with contextlib.AsyncExitStack() as stack:
        schedulers = []
        for number in range(nodes):
            opening = open_scheduler(
                store=store,
                clock=clock,
                node=f"node-{number}",
                concurrency=CONCURRENCY,
                groups=GROUPS,
                shared={"world": world, "node": number},
                on_event=events.append,
                **options,
            )
            schedulers.append(scheduler := await stack.enter_async_context(opening))
        program = Program(seed, schedulers, clock)
        await scheduler.add(Job, OnDemand(), id="inbox", **program.options())
        for task_id, other in RELAYS.items():
            options = {"data": {"to": other}, "retry": Job.retry}
            await scheduler.add(relay, OnMail(), id=task_id, **options)
        for _ in range(60):
            await program.step()
        await program.let_everything_run()
        loads, tasks = [each.load() for each in schedulers], await scheduler.tasks()
        successes = await scheduler.history(limit=None, outcome="succeeded")
        checked_apart = (*RELAYS, "flow", "effect", "Account")
        successes = [run for run in successes if not run.task_id.startswith(checked_apart)]
        tasks = [task for task in tasks if not program.flows.get(task.id)]

    for event in events:  # shown when the test fails
        print(event.at.time(), event.task_id, event.kind, event.scheduled_for)
    assert world.violations == []
    assert [load.in_use for load in loads] == [0] * nodes, "a token has leaked"
    assert [load.waiting for load in loads] == [0] * nodes
    repeating = [task_id for task_id, ids in program.joins.items() if ids[0] in program.grids]
    endless = {"inbox", *RELAYS, *ACCOUNTS, *repeating}
    assert all(task.status == ("waiting" if task.id in endless else "done") for task in tasks)
    assert {task.id: task.state for task in tasks if task.id in RELAYS} == program.posted
    check_joins(program, world)
    check_flows(program, world)
    check_accounts(program, tasks)
    assert set(world.commits.values()) <= {1}, "a job has succeeded twice"
    succeeded = world.commits.total() + world.followed.total()
    assert len(successes) < succeeded if prunes else len(successes) == succeeded
    for task_id in program.one_shots - program.dropped:
        assert len(world.done[task_id]) in (range(1, 99) if task_id in program.moved else [1])
    for task_id, grid in program.grids.items():
        skipped = [e.scheduled_for for e in events if (e.kind, e.task_id) == ("skipped", task_id)]
        assert sorted(world.done[task_id] + skipped) == grid, task_id
    assert {tuple(hooks) for hooks in world.hooks.values()} <= {
        ("run", "commit"),
        ("run", "rollback"),
    }
    assert world.followed == {key: 1 for key, follows in world.commits if follows}
    assert world.letters == program.sent
    assert world.open_lifespans == 0
    errors = [record.getMessage() for record in caplog.records if record.levelname == "ERROR"]
    errors = [error for error in errors if not ("flow-" in error and "Planned" in error)]
    assert [error for error in errors if "crashed by a test" not in error] == []


@pytest.mark.parametrize("seed", range(SEEDS or 40))
async def test_in_memory(seed, caplog):
    await check_program(seed, None, caplog)


@pytest.mark.parametrize("seed", range(SEEDS or 6))
async def test_on_a_durable_store(seed, url, caplog):
    await check_program(seed, url, caplog)


@pytest.mark.parametrize("seed", range(SEEDS or 3))
async def test_three_nodes_on_one_store(seed, url, caplog):
    await check_program(seed, url, caplog, nodes=3)
