import re
from datetime import datetime

import pytest

import actors
from actors import DailyAt, Every, Group, Once, Retry, Snooze, Task, TaskSpec, open_scheduler
from tests.scheduler.helpers import alert, noop, note


class Fine(Task):
    async def run(self, ctx):
        pass


class NoRun(Task):
    pass


class NoCtx(Task):
    async def run(self):
        pass


class NotATask:
    async def run(self, ctx):
        pass


class Misspelt(Fine):
    priorty = 5


class BadAttribute(Fine):
    timeout = "soon"


class NeedsArguments(Fine):
    def __init__(self, host):
        pass


class BareLifespan(Fine):
    async def lifespan(self):
        yield


async def generator():
    yield


async def assert_refused(lab, call, words):
    """It is refused with these words, and the scheduler goes on unchanged."""
    async with lab.open() as scheduler:
        await scheduler.add(note, Every(5), id="a")
        before = await scheduler.tasks()
        with pytest.raises((TypeError, ValueError)) as caught:
            await call(scheduler)
        assert [word for word in words if word not in str(caught.value)] == [], caught.value
        assert await scheduler.tasks() == before
        await lab.until(6)
    assert lab.ids("started") == lab.ids("succeeded") == ["a"]


@pytest.mark.parametrize(
    ("task", "words"),
    [
        (NoRun, ["NoRun", "def run(self, ctx)"]),
        (NoCtx, ["NoCtx.run(self, ctx)"]),
        (NotATask, ["NotATask(actors.Task)"]),
        (Fine(), ["pass Fine, not Fine()"]),
        (Misspelt, ["priorty", "'priority'"]),
        (BadAttribute, ["timeout", "'soon'"]),
        (NeedsArguments, ["self.data"]),
        (BareLifespan, ["asynccontextmanager"]),
        (generator, ["yield"]),
        (None, ["Task subclass", "None"]),
        (Every(5), ["Task subclass"]),
        ("billing.jobs.Invoice", ["billing.jobs:Invoice"]),
        ("no_such_module:job", ["no_such_module"]),
        ("tests.scheduler.helpers:T0", ["Task subclass"]),
    ],
    ids=lambda value: value[0] if isinstance(value, list) else "",
)
async def test_what_is_not_a_task_is_refused(lab, task, words):
    await assert_refused(lab, lambda scheduler: scheduler.add(task, Once(), id="a"), words)


async def test_a_coroutine_object_is_refused(lab):
    await assert_refused(lab, lambda s: s.add(noop(), Once()), ["pass noop, not noop(...)"])


@pytest.mark.parametrize(
    ("schedule", "words"),
    [(None, ["Once()", "OnDemand()"]), (5, ["Every(5)"]), ("* * * * *", ["schedule"]), (Once, [])],
)
async def test_what_is_not_a_schedule_is_refused(lab, schedule, words):
    await assert_refused(lab, lambda scheduler: scheduler.add(noop, schedule, id="a"), words)


@pytest.mark.parametrize(
    ("option", "value"),
    [
        ("id", ""),
        ("id", 7),
        ("id", "two\nlines"),
        ("data", ["x"]),
        ("priority", "high"),
        ("priority", 1.5),
        ("priority", 2**70),
        ("timeout", 0),
        ("timeout", -1),
        ("timeout", "ten minutes"),
        ("timeout", float("nan")),
        ("retry", -1),
        ("retry", True),
        ("retry", [1, 2]),
        ("on_give_up", 5),
        ("overlap", "replace"),
        ("catch_up", True),
        ("max_late", "later"),
        ("rerun", "no"),
        ("group", None),
        ("enabled", 0),
        ("fresh", "yes"),
        ("owner", 5),
        ("if_exists", "fail"),
    ],
)
async def test_a_bad_option_is_refused_by_name_and_value(lab, option, value):
    options = {"id": "a", option: value}
    words = [option, repr(value)] if value != "" else [option]
    await assert_refused(lab, lambda scheduler: scheduler.add(noop, Once(), **options), words)
    with pytest.raises((TypeError, ValueError), match=option):
        TaskSpec(noop, Once(), **options)


@pytest.mark.parametrize(
    ("task", "options", "words"),
    [
        (noop, {"timout": 5}, ["'timout'", "Did you mean 'timeout'"]),
        (noop, {"data": {"host": 1}}, ["'host'", "noop()"]),
        (note, {"data": {"txet": 1}}, ["Did you mean 'text'"]),
        (note, {"data": {"ctx": 1}}, ["'ctx'"]),
        (Fine, {"data": {1: 1}}, ["keys"]),
        (alert, {"data": {"error": ""}}, ["needs 'task_id'", "data={"]),
        (noop, {"on_give_up": noop}, ["task_id and error"]),
        (noop, {"on_give_up": "no_such_module:page"}, ["no_such_module"]),
    ],
    ids=lambda value: value[0] if isinstance(value, list) else "",
)
async def test_options_and_data_that_do_not_fit_are_refused(lab, task, options, words):
    await assert_refused(lab, lambda s: s.add(task, Once(), id="a", **options), words)


@pytest.mark.parametrize(
    ("method", "options"),
    [
        ("tasks", {"status": "sleeping"}),
        ("tasks", {"limit": 0}),
        ("tasks", {"group": 5}),
        ("history", {"outcome": "ok"}),
        ("history", {"since": datetime(2026, 1, 1)}),
        ("history", {"cursor": "junk"}),
        ("history", {"limit": -1}),
        ("stop", {"grace": -1}),
        ("cancel", {"id": Fine}),
        ("pause", {"id": None}),
        ("pause_group", {"name": ""}),
        ("reschedule", {"id": "a", "schedule": 5}),
    ],
    ids=str,
)
async def test_a_bad_argument_of_another_method_is_refused(lab, method, options):
    await assert_refused(lab, lambda s: getattr(s, method)(**options), list(options)[-1:])


@pytest.mark.parametrize(
    ("option", "value"),
    [
        ("concurency", 2),
        ("concurrency", 0),
        ("concurrency", "4"),
        ("grace", -1),
        ("groups", ["nightly"]),
        ("groups", [Group("g"), Group("g")]),
        ("on_event", noop),
        ("shared", [1]),
        ("middleware", noop),
        ("plugins", [print]),
        ("clock", "UTC"),
        ("standby", "yes"),
        ("keep", "forever"),
        ("lease", 0),
        ("app", ""),
    ],
)
def test_a_bad_option_of_the_scheduler_is_refused_by_every_entry(option, value):
    for entry in (open_scheduler, actors.run, lambda **bad: actors.background(**bad).__enter__()):
        with pytest.raises((TypeError, ValueError), match=option):
            entry(**{option: value})


@pytest.mark.parametrize(
    ("make", "arguments", "advice"),
    [
        (Every, {"interval": 0}, "must be positive"),
        (Every, {"interval": -5}, "must be positive"),
        (Once, {"at": datetime(2030, 1, 1)}, "2030-01-01T00:00:00+00:00"),
        (DailyAt, {"time": "02:30", "tz": "Europe/Berln"}, "'Europe/Berlin'"),
        (Retry, {"retries": -1}, "retries"),
        (Retry, {"retries": 1, "jitter": 2}, "jitter"),
        (Retry, {"retries": 1, "on": "OSError"}, "exception class"),
        (Group, {"name": "g", "concurrency": 0}, "concurrency"),
        (Group, {"name": "g", "strategy": "all"}, "'one_for_all'"),
        (Snooze, {"delay": -1}, "delay"),
    ],
)
def test_a_bad_value_is_refused_where_it_is_made(make, arguments, advice):
    with pytest.raises((TypeError, ValueError), match=re.escape(advice)):
        make(**arguments)
