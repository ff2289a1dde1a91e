"""Random pipelines, against a table of how each step has last ended for each night."""

import itertools
from collections import Counter
from typing import NamedTuple

import anyio

from actors import After, DailyAt, Once, TaskSpec
from tests.scheduler.counting import rows_left
from tests.scheduler.helpers import DAY, HOUR, Boom, at, offset

REST = 200
"""Seconds in which any of these pipelines comes to rest."""


class Step(NamedTuple):
    above: tuple[str, ...]
    always: bool
    minute: int  # Its runs are due this long after 23:00.


class Run(NamedTuple):
    task_id: str
    night: int
    results: dict
    result: str | None  # It is `None` after a failure.


async def step(ctx):
    pipeline = ctx.shared["pipeline"]
    night = offset(ctx.scheduled_for) // DAY if pipeline.repeats else 0
    await anyio.sleep(pipeline.rng.choice([0, 0, 1, 2, 3]))
    fails = (ctx.task_id, night) in pipeline.broken
    result = None if fails else f"{ctx.task_id} {night} {next(pipeline.serials)}"
    pipeline.runs.append(Run(ctx.task_id, night, dict(ctx.results), result))
    if fails:
        raise Boom
    return result


class Pipeline:
    def __init__(self, lab, rng, *, repeats, roots, always=0.15):
        lab.shared["pipeline"] = self
        self.lab, self.rng, self.repeats = lab, rng, repeats
        self.roots = [f"root{n}" for n in range(roots)]
        self.steps = {each: Step((), False, rng.choice([0, 0, 5])) for each in self.roots}
        reach = rng.choice([2, 4, 10])  # A short reach makes it deep, and a long one wide.
        for number in range(rng.randint(4, 9)):
            near = list(self.steps)[-reach:]
            above = tuple(rng.sample(near, rng.randint(1, min(3, len(near)))))
            minute = max(self.steps[each].minute for each in above)
            self.steps[f"step{number}"] = Step(above, rng.random() < always, minute)
        self.runs, self.broken, self.serials = [], set(), itertools.count()
        self.last = {}  # The result of each step for each night, or `None` if it has no success.

    def specs(self):
        for task_id, each in self.steps.items():
            if each.above:
                differ = len({self.steps[other].minute for other in each.above}) > 1
                schedule = After(*each.above, within=600 * differ, always=each.always)
            else:
                schedule = DailyAt(f"23:0{each.minute}", "UTC") if self.repeats else Once()
            yield TaskSpec(step, schedule, id=task_id, keep_result=True)

    def due(self, task_id, night):
        return at(night * DAY + 23 * HOUR + 60 * self.steps[task_id].minute)

    def break_some(self, nights, share):
        pairs = itertools.product(self.steps, nights)
        self.broken = {pair for pair in pairs if self.rng.random() < share}

    async def rest(self, scheduler, seconds=REST):
        for _ in range(10):
            await self.lab.until(self.lab.now + seconds / 10)
            await scheduler.stats()  # Reading makes an idle scheduler prune.

    def check_wave(self, asked):
        """Check the runs that have followed from those in `asked`, and note how they ended."""
        runs, self.runs = self.runs, []
        counts = Counter(run[:2] for run in runs)
        assert {pair: count for pair, count in counts.items() if count > 1} == {}, self.steps
        ran, reached = {run[:2]: run for run in runs}, set(asked)
        assert ran.keys() >= asked
        for night in {night for _, night in asked}:
            for task_id, each in self.steps.items():
                pair, above = (task_id, night), [(other, night) for other in each.above]
                results = {other[0]: self.last[other] for other in above if other in self.last}
                ready = len(results) == len(above) and (each.always or all(results.values()))
                if pair not in asked and not reached.isdisjoint(above):
                    reached.add(pair)
                    assert ready or pair not in ran, (pair, self.steps)
                    if ready and any(other in ran for other in above):
                        assert pair in ran, (pair, self.steps)
                    if ready and pair not in self.last:
                        assert pair in ran, (pair, self.steps)
                    if not (each.always or all(results.values())):
                        self.last[pair] = None
                if pair in ran:
                    assert ran[pair].results == results, (pair, self.steps)
                    self.last[pair] = ran[pair].result
        assert ran.keys() <= reached

    def can_run(self, task_id, night):
        each = self.steps[task_id]
        above = [self.last.get((other, night), "") for other in each.above]
        return "" not in above and (each.always or all(above))

    async def check_nothing_is_left(self, scheduler, keep):
        for task_id in self.rng.sample(list(self.steps), len(self.steps)):
            await scheduler.cancel(task_id)
        await self.rest(scheduler, 5 * keep + REST)
        assert await rows_left(scheduler) == {}


async def test_each_change_to_a_night_runs_what_follows_it_once(lab, rng):
    pipeline = Pipeline(lab, rng, repeats=True, roots=rng.randint(1, 3))
    nights = [-3, -2, -1]
    options = {"concurrency": rng.choice([1, 3, 20]), "keep": 2 * HOUR, "keep_failed": 2 * HOUR}
    async with lab.open(**options) as scheduler:
        await scheduler.add_many(pipeline.specs())
        pipeline.break_some(nights, 0.1)
        for root in pipeline.roots:
            await scheduler.backfill(root, at(-3 * DAY), at(0))
        await pipeline.rest(scheduler)
        pipeline.check_wave(set(itertools.product(pipeline.roots, nights)))
        for _ in range(8):
            pipeline.break_some(nights, rng.choice([0, 0.2]))
            night = rng.choice(nights)
            able = [each for each in pipeline.steps if pipeline.can_run(each, night)]
            failed = [each for each in able if pipeline.last[each, night] is None]
            task_id = rng.choice(failed if failed and rng.random() < 0.6 else able)
            assert await scheduler.run_now(task_id, pipeline.due(task_id, night))
            await pipeline.rest(scheduler)
            pipeline.check_wave({(task_id, night)})
        assert lab.of("missed") == []
        await pipeline.check_nothing_is_left(scheduler, 2 * HOUR)


async def test_one_shots_are_repaired_and_run_again_step_by_step(lab, rng):
    pipeline = Pipeline(lab, rng, repeats=False, roots=rng.randint(1, 3))
    options = {"concurrency": rng.choice([1, 3, 20]), "keep": 2 * HOUR, "keep_failed": 2 * HOUR}
    async with lab.open(**options) as scheduler:
        pipeline.break_some([0], 0.25)
        await scheduler.add_many(pipeline.specs())
        await pipeline.rest(scheduler)
        pipeline.check_wave({(root, 0) for root in pipeline.roots})
        pipeline.broken = set()
        while failed := [each for each in pipeline.steps if pipeline.last[each, 0] is None]:
            task_id = rng.choice([each for each in failed if pipeline.can_run(each, 0)])
            assert await scheduler.retry_now(task_id)
            await pipeline.rest(scheduler)
            pipeline.check_wave({(task_id, 0)})
        for task_id in rng.sample(list(pipeline.steps), 3):
            await scheduler.run_now(task_id)
            await pipeline.rest(scheduler)
            pipeline.check_wave({(task_id, 0)})
        assert {each.status for each in await scheduler.tasks()} == {"done"}
        await pipeline.rest(scheduler, 6 * HOUR)
        assert await rows_left(scheduler) == {}


async def test_backfills_and_repairs_lose_no_night_while_all_is_pruned(lab, rng):
    pipeline = Pipeline(lab, rng, repeats=True, roots=rng.randint(1, 3), always=0)
    nights = range(-8, 0)
    async with lab.open(concurrency=rng.choice([2, 20]), keep=1, keep_failed=HOUR) as scheduler:
        await scheduler.add_many(pipeline.specs())
        pipeline.break_some(nights, 0.05)
        for root in pipeline.roots:
            await scheduler.backfill(root, at(-8 * DAY), at(0))
            await pipeline.rest(scheduler, rng.choice([1, 50]))
        await pipeline.rest(scheduler, 2 * REST)
        pipeline.check_wave(set(itertools.product(pipeline.roots, nights)))
        broken, pipeline.broken = pipeline.broken, set()
        while failed := [pair for pair, result in pipeline.last.items() if result is None]:
            pair = rng.choice([pair for pair in failed if pipeline.can_run(*pair)])
            await scheduler.run_now(pair[0], pipeline.due(*pair))
            await pipeline.rest(scheduler, 40)
            assert pipeline.runs[0][:2] == pair
            for run in pipeline.runs:
                assert all(run.results.values()), (run, pipeline.steps)
                pipeline.last[run[:2]] = run.result
            pipeline.runs = []
            skipped = {each for each, result in pipeline.last.items() if result is None} - broken
            assert [each for each in skipped if pipeline.can_run(*each)] == [], pipeline.steps
        assert len(pipeline.last) == len(pipeline.steps) * len(nights)
        await pipeline.check_nothing_is_left(scheduler, HOUR)


async def test_changes_that_overtake_each_other_leave_each_night_consistent(lab, rng):
    repeats = rng.random() < 0.6
    pipeline = Pipeline(lab, rng, repeats=repeats, roots=rng.randint(1, 2))
    nights = [-2, -1] if repeats else [0]

    async def run_roots(night):
        for root in pipeline.roots:
            if repeats:
                await scheduler.backfill(root, at(night * DAY), at((night + 1) * DAY))
            else:
                await scheduler.run_now(root)

    async with lab.open(concurrency=rng.choice([1, 3, 20])) as scheduler:
        await scheduler.add_many(pipeline.specs())
        for _ in range(10):
            pipeline.break_some(nights, rng.choice([0, 0.2]))
            if rng.random() < 0.6:
                await run_roots(rng.choice(nights))
            else:
                await scheduler.retry_now(rng.choice(list(pipeline.steps)))
            await lab.until(lab.now + rng.uniform(0.1, 6))
        pipeline.broken = set()
        for night in nights:
            await run_roots(night)
        await pipeline.rest(scheduler, 4 * REST)
        statuses = {each.status for each in await scheduler.tasks()}
    assert statuses == {"waiting" if repeats else "done"}
    last = {run[:2]: run for run in pipeline.runs}
    for (task_id, each), night in itertools.product(pipeline.steps.items(), nights):
        results = {other: last[other, night].result for other in each.above}
        assert last[task_id, night].result
        assert last[task_id, night].results == results, (task_id, pipeline.steps)
    for run in pipeline.runs:
        assert pipeline.steps[run.task_id].always or all(run.results.values()), run
