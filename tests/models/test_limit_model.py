"""Random steering under several limits, against counting the runs that have started."""

import itertools
from collections import Counter
from dataclasses import dataclass, field

import anyio

from actors import Limit, Once, TaskSpec
from tests.scheduler.counting import rows_left
from tests.scheduler.helpers import Boom, steady

SPAN = 5
LONGEST_COUNTED = SPAN * 1.06
"""A start counts for 3% longer than its span, and may be kept as one with a later start."""

LIMITS = [
    Limit("db", concurrency=1),
    Limit("db", concurrency=3),
    Limit("disk", concurrency=2),
    Limit("tenant", concurrency=1, per="tenant"),
    Limit("api", rate=f"3/{SPAN}s"),
    Limit("mail", rate=f"1/{SPAN}s", per="tenant"),
]
STARTS = {"api": 3, "mail": 1}


@dataclass
class Job:
    limits: list
    tenant: int
    priority: int
    group: str
    seconds: float
    fails: int
    due: float
    attempts: int = 0
    started_at: float = 0
    paused: bool = False
    running: bool = False
    over: bool = False

    @property
    def counts(self):
        return {(each.name, each.per and self.tenant): each for each in self.limits}


@dataclass
class Model:
    lab: object
    tokens: int
    jobs: dict = field(default_factory=dict)
    paused_groups: set = field(default_factory=set)
    starts: list = field(default_factory=list)
    faults: list = field(default_factory=list)

    def fits(self, job, span):
        running = Counter(
            key
            for each in self.jobs.values()
            if each.running
            for key, limit in each.counts.items()
            # Runs that one claim has started begin in any order, and each has its own numbers.
            if each.started_at < self.lab.now or limit == job.counts.get(key)
        )
        recent = Counter(key for time, key in self.starts if time > self.lab.now - span)
        return all(
            recent[key] < STARTS[limit.name] if limit.rate else running[key] < limit.concurrency
            for key, limit in job.counts.items()
        )

    def may_start(self, job):
        held = job.paused or job.group in self.paused_groups
        return not (held or job.running or job.over) and job.due <= self.lab.now + 1e-5

    def check_no_place_is_idle(self):
        """Only a job with a higher priority and several limits may have a place kept for it."""
        assert not self.faults, self.faults[0]
        if sum(job.running for job in self.jobs.values()) == self.tokens:
            return
        waiting = {name: job for name, job in self.jobs.items() if self.may_start(job)}
        for name, job in waiting.items():
            kept = any(
                other.priority > job.priority
                and len(other.limits) > 1
                and other.counts.keys() & job.counts.keys()
                for other in waiting.values()
            )
            assert kept or not self.fits(job, LONGEST_COUNTED), (self.lab.now, name, waiting)


async def serve(ctx, tenant):
    model = ctx.shared["model"]
    job = model.jobs[ctx.task_id]
    if not (model.may_start(job) and model.fits(job, SPAN) and tenant == job.tenant):
        model.faults.append(f"{ctx.task_id} at {model.lab.now}: {job}, after {model.starts[-9:]}")
    model.starts += [(model.lab.now, key) for key in job.counts]
    job.running, job.started_at, job.attempts = True, model.lab.now, job.attempts + 1
    try:
        await anyio.sleep(job.seconds)
    finally:
        job.running = False
    if job.attempts <= job.fails:
        job.due = model.lab.now + 1
        raise Boom
    job.over = True


def some_limits(rng, pool):
    return list(
        {each.name: each for each in rng.choices(pool, k=rng.choice([1, 1, 2, 3]))}.values()
    )


async def add_some(scheduler, model, rng, pool, names):
    specs = []
    for name in itertools.islice(names, rng.randint(1, 4)):
        delay = rng.choice([0, 0, rng.uniform(0.1, 3)])
        job = model.jobs[name] = Job(
            limits=some_limits(rng, pool) if rng.random() < 0.9 else [],
            tenant=rng.randrange(3),
            priority=rng.choice([0, 0, 1, 5]),
            group=rng.choice("gh"),
            seconds=rng.uniform(0.1, 4),
            fails=rng.random() < 0.15,
            due=model.lab.now + delay,
        )
        options = {"priority": job.priority, "group": job.group, "limit": job.limits or None}
        options |= {"id": name, "retry": steady(1), "data": {"tenant": job.tenant}}
        specs.append(TaskSpec(serve, Once(after=delay), **options))
    await scheduler.add_many(specs)


async def steer(scheduler, model, rng, pool):
    if not (unfinished := [name for name, job in model.jobs.items() if not job.over]):
        return
    job = model.jobs[name := rng.choice(unfinished)]
    match rng.choice(["cancel", "interrupt", "pause", "resume", "group", "edit", "edit"]):
        case "cancel":
            job.over = True
            await scheduler.cancel(name)
        case "interrupt" if job.due <= model.lab.now:
            job.over = True
            await scheduler.interrupt(name)
        case "pause":
            job.paused = True
            await scheduler.pause(name)
        case "resume":
            job.paused = False
            await scheduler.resume(name)
        case "group":
            model.paused_groups ^= {job.group}
            paused = job.group in model.paused_groups
            await (scheduler.pause_group if paused else scheduler.resume_group)(job.group)
        case "edit" if not job.attempts:
            job.priority, job.tenant = rng.choice([0, 1, 5]), rng.randrange(3)
            job.limits = some_limits(rng, pool)
            data = {"tenant": job.tenant}
            await scheduler.edit(name, priority=job.priority, limit=job.limits, data=data)


async def test_limits_are_kept_and_used_to_the_full_whatever_users_do(lab, rng):
    model = lab.shared["model"] = Model(lab, rng.choice([2, 4, 30]))
    pool, names = rng.sample(LIMITS, rng.randint(2, len(LIMITS))), map(str, itertools.count())

    async def pass_time():
        await lab.until(lab.now + 0.001)
        model.check_no_place_is_idle()
        await lab.until(lab.now + rng.uniform(0.01, 1.5))
        model.check_no_place_is_idle()

    async with lab.open(concurrency=model.tokens, keep=60, keep_failed=60) as scheduler:
        for _ in range(50):
            if rng.random() < 0.35:
                await add_some(scheduler, model, rng, pool, names)
            else:
                await steer(scheduler, model, rng, pool)
            await pass_time()
        for group in sorted(model.paused_groups):
            model.paused_groups.remove(group)
            await scheduler.resume_group(group)
        for name, job in model.jobs.items():
            if job.paused and not job.over:
                job.paused = False
                await scheduler.resume(name)
        while not all(job.over for job in model.jobs.values()):
            assert lab.now < 1000
            await pass_time()
        await lab.until(lab.now + 200)
        assert await rows_left(scheduler) == {}


async def take(ctx, tenant, seconds):
    ctx.shared["notes"].append(tenant)
    await anyio.sleep(seconds)


async def test_keys_take_turns_however_long_their_backlogs_are(lab, rng):
    limits, tokens = [Limit("tenant", concurrency=2, per="tenant")], 1
    if for_all := rng.choice([None, Limit("all", concurrency=1), Limit("all", rate="1/3s")]):
        limits, tokens = [*limits, for_all], 10
    backlogs = {tenant: rng.randint(1, 8) for tenant in range(rng.choice([3, 6, 30]))}
    async with lab.open(concurrency=tokens) as scheduler:
        await scheduler.add_many(
            TaskSpec(take, Once(), limit=limits, data={"tenant": tenant, "seconds": rng.random()})
            for tenant, count in backlogs.items()
            for _ in range(count)
        )
        await lab.until(1000)
    assert Counter(lab.notes) == backlogs
    served = Counter()
    for tenant in lab.notes:
        fewest = min(served[each] for each in backlogs if served[each] < backlogs[each])
        assert served[tenant] == fewest, lab.notes
        served[tenant] += 1
