"""What a durable store keeps and what it refuses. No value keeps a result from being stored."""

import collections
import dataclasses
import enum
import functools
import tracemalloc
from datetime import UTC, datetime, time

import attrs
import pytest

from actors import Command, Every, Once, OnDemand, Retry, Schedule, Snooze, TaskSpec
from tests.scheduler.helpers import DAY, alert, noop, outcomes, task_ids
from tests.stores.formats.sample import OPTIONS, SCHEDULES, VALUES, keep_values, plain
from tests.stores.helpers import Beat


async def receive(ctx, **data):
    ctx.shared["notes"].append(data)


async def test_data_and_state_come_back_equal_and_of_the_same_type(lab):
    async with lab.open() as scheduler:
        await scheduler.add(receive, Once(after=5), data=VALUES)
        await scheduler.add(keep_values, Once(), id="state")
        await lab.until(1)
    async with lab.open() as scheduler:
        await lab.until(6)
        assert repr((await scheduler.get("state")).state) == repr(VALUES | {"runs": 1})
    assert repr(lab.notes) == repr([VALUES])


@dataclasses.dataclass(frozen=True)
class Offbeat(Schedule):
    beat: Schedule

    def next_after(self, instant):
        return self.beat.next_after(instant)


async def test_schedules_and_options_come_back_and_keep_their_times(lab):
    schedules = SCHEDULES | {"nested, in a dataclass": Offbeat(Beat(9000))}
    specs = [TaskSpec(plain, schedule, id=name) for name, schedule in schedules.items()]
    specs.append(TaskSpec(plain, OnDemand(), id="options", **OPTIONS))
    async with lab.open() as scheduler:
        await scheduler.add_many(specs)
        before = await scheduler.tasks()
    await lab.until(60)
    async with lab.open() as scheduler:
        assert await scheduler.tasks() == before
        await scheduler.add_many(spec for spec in specs if spec.options["id"] != "once after")
        assert await scheduler.tasks() == before
    assert {task.id: task.schedule for task in before} == schedules | {"options": OnDemand()}


class Colour(enum.StrEnum):
    RED = "red"


def cyclic():
    (value := []).append(value)
    return value


# None is for what only state refuses: data takes a subclass of a stored type.
UNFIT = {
    "many digits": (10**5000, "data has an int with too many digits"),
    "set": ({1}, r"data\['a'\]\[0\] is a set"),
    "object": (object(), r"data\['a'\]\[0\] is a object"),
    "time": (time(1), "is a time"),
    "enum": (Colour.RED, None),
    "subclass": (collections.OrderedDict(), None),
    "key": ({1: 2}, r"data\['a'\]\[0\] has the key 1"),
    "nan": (float("nan"), r"data\['a'\]\[0\] is nan"),
    "cycle": (cyclic(), "holds itself"),
    "large": ("é" * 2**19, "1 MiB"),
}


async def save(ctx, name):
    ctx.state["a"] = [UNFIT[name][0]]


async def test_other_values_are_refused_with_their_path(lab):
    async with lab.open() as scheduler:
        for name, (value, message) in UNFIT.items():
            if message is not None:
                with pytest.raises((TypeError, ValueError), match=message):
                    await scheduler.add(plain, Once(), data={"a": [value]})
            run = await scheduler.wait(await scheduler.add(save, Once(), data={"name": name}))
            assert (run.outcome, "state" in run.error) == ("failed", True), name
        assert await task_ids(scheduler, search="plain") == []


class Opaque(Schedule):
    def __init__(self, seconds):
        self.next_after = Beat(seconds).next_after

    next_after = None


@attrs.frozen
class Doubled(Schedule):
    """It would come back as another schedule, and as yet another at each restart."""

    seconds: int = attrs.field(converter=lambda seconds: 2 * seconds)

    def next_after(self, instant):
        return Beat(self.seconds).next_after(instant)


async def test_what_another_process_could_not_rebuild_is_refused(lab):
    class Local(Exception):
        pass

    @attrs.frozen
    class LocalBeat(Beat):
        pass

    async with lab.open() as scheduler:
        for task, schedule, options, message in [
            (lambda: None, Once(), {}, "no import name"),
            (functools.partial(plain, a=1), Once(), {}, "no import name"),
            (noop, Once(), {"on_give_up": lambda task_id, error: None}, "no import name"),
            (noop, Once(), {"retry": Retry(1, on=Local)}, "no import name"),
            (noop, LocalBeat(5), {}, "no import name"),
            (noop, Opaque(5), {}, "attrs.frozen"),
            (noop, Doubled(5), {}, "cannot be rebuilt"),
        ]:
            with pytest.raises((TypeError, ValueError), match=message):
                await scheduler.add(task, schedule, **options)
        assert await task_ids(scheduler) == []


AWKWARD = "nul \0, half \udc80, '\"%s ? \\u0000 😀"


class Unspeakable(Exception):
    def __str__(self):
        raise RuntimeError(AWKWARD)


class Exiting(Exception):
    def __str__(self):
        raise SystemExit


class Unnotable(Exception):
    @property
    def __notes__(self):
        raise RuntimeError


ERRORS = {
    "awkward": lambda: ValueError(AWKWARD),
    "huge": lambda: ValueError(AWKWARD * 200_000),
    "huge number": lambda: ValueError(10**5000),
    "unspeakable": Unspeakable,
    "exiting": Exiting,
    "unnotable": Unnotable,
    "group": lambda: ExceptionGroup(AWKWARD, [Unspeakable(), OSError(AWKWARD)]),
    "syntax": lambda: SyntaxError(AWKWARD, (1, "two", 3.0, b"four")),
}


async def throw(name):
    raise ERRORS[name]()


@pytest.mark.parametrize("name", ERRORS)
async def test_no_error_keeps_a_failure_from_being_stored(lab, name, caplog, monkeypatch):
    # pytest's handlers raise what logging would only print, and cannot format these either.
    monkeypatch.setattr(type(caplog.handler), "handleError", lambda *_: None)
    async with lab.open() as scheduler:
        await scheduler.add(throw, Once(), id="t", data={"name": name}, on_give_up=alert)
        await lab.until(1)
        [run] = await scheduler.history("t")
    assert (run.outcome, lab.notes) == ("failed", [("t", run.error)])
    named = Unspeakable if name == "group" else type(ERRORS[name]())  # A group names its members.
    assert run.error.startswith(named.__name__)
    assert len(run.error + run.traceback) < 30_000


async def leave_awkward_things(ctx):
    ctx.state[AWKWARD] = AWKWARD
    texts = {"description": AWKWARD, "owner": AWKWARD}
    ctx.then(plain, OnDemand(), id="'\"%s ? \\u0000 😀", data={AWKWARD: AWKWARD}, **texts)
    ctx.then(Command("\udc80 x", env={"A": "\udc80"}), OnDemand(), id="command")
    ctx.then(noop, Once(after="365000d"), id="far", priority=2**31 - 1)


async def snooze_for_ages():
    raise Snooze("365000d")


async def test_no_value_keeps_a_result_from_being_stored(lab):
    async with lab.open() as scheduler:
        await scheduler.add(leave_awkward_things, Every(DAY, immediately=True), id="t")
        await scheduler.add(snooze_for_ages, Once(), id="snooze")
        await lab.until(1)
        assert sorted(await outcomes(scheduler)) == ["snoozed", "succeeded"]
        odd, *others, parent = await scheduler.tasks()
    assert parent.state == odd.data == {AWKWARD: AWKWARD}
    assert odd.description == odd.owner == AWKWARD
    assert [task.id for task in others] == ["command", "far", "snooze"]


@pytest.mark.real_time
async def test_no_output_keeps_a_result_from_being_stored(lab):
    async with lab.open() as scheduler:
        run = await scheduler.wait(await scheduler.add(Command(r"printf 'a\0b\377c'"), Once()))
    assert (run.outcome, run.output[0], run.output[-1]) == ("succeeded", "a", "c")


async def test_an_instant_may_be_a_subclass_of_datetime_as_those_of_pendulum_are(lab):
    class Fancy(datetime):
        pass

    soon = Fancy.fromtimestamp(lab.clock.now().timestamp() + 5, UTC)
    async with lab.open() as scheduler:
        await scheduler.add(noop, Once(soon), id="once")
        await scheduler.add(noop, Every(60, start=soon), id="every")
        await lab.until(6)
    assert lab.starts() == [5, 5]


async def test_a_large_key_that_repeats_is_refused_before_it_fills_the_memory(lab):
    data = {"rows": [{"k" * 200_000: 1}] * 2000}
    async with lab.open() as scheduler:
        tracemalloc.start()
        try:
            with pytest.raises(ValueError, match="larger than 1 MiB"):
                await scheduler.add(receive, Once(), data=data)
            assert tracemalloc.get_traced_memory()[1] < 5 * 2**20
        finally:
            tracemalloc.stop()
