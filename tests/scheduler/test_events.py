import logging
import sys

import anyio
import pytest

from actors import Every, Once, TaskSpec
from tests.scheduler.helpers import Boom, at, fail, logged, noop, outcomes, steady, work


async def test_an_event_says_what_happened_when_and_why(lab):
    async with lab.open() as scheduler:
        data = {"seconds": 2, "fails": 1}
        await scheduler.add(work, Once(at(1)), id="a", data=data, retry=steady(1, 4))
        await scheduler.wait("a")
    events = [event for event in lab.events if event.kind != "restarted"]
    assert [(e.kind, e.at, e.attempt, type(e.error), e.delay) for e in events] == [
        ("started", at(1), 1, type(None), None),
        ("failed", at(3), 1, Boom, None),
        ("retried", at(3), 1, Boom, 4),
        ("started", at(7), 2, type(None), None),
        ("succeeded", at(9), 2, type(None), None),
    ]
    assert {(event.task_id, event.scheduled_for) for event in events} == {("a", at(1))}
    assert lab.times("restarted") == [3]


async def test_each_stream_gets_its_events_and_ends_at_shutdown(lab):
    async with (
        lab.open(on_event=None) as scheduler,
        scheduler.events() as everything,
        scheduler.events("b") as only_b,
    ):
        await scheduler.add(noop, Once(after=1), id="a")
        await scheduler.wait(await scheduler.add(noop, Once(after=2), id="b"))
        await scheduler.stop()
        assert [event.task_id async for event in everything] == list("aabb")
        assert [event.kind async for event in only_b] == ["started", "succeeded"]


async def test_a_reader_that_waits_hears_at_once(lab):
    async def read(task_status):
        async with scheduler.events() as stream:
            task_status.started()
            lab.notes.extend([(event.kind, lab.now) async for event in stream])

    async with anyio.create_task_group() as task_group, lab.open() as scheduler:
        await task_group.start(read)
        await scheduler.add(work, Once(after=1), data={"seconds": 5})
        await lab.until(2)
    assert lab.notes == [("started", 1), ("succeeded", 6)]


async def test_a_slow_reader_loses_the_oldest_and_delays_nothing(memory_lab):
    lab = memory_lab
    async with lab.open(concurrency=100) as scheduler, scheduler.events() as stream:
        await scheduler.add_many([TaskSpec(noop, Once())] * 5010)
        await lab.until(1)
        assert len(lab.events) == 10_020
        assert stream.dropped == 20
        assert await anext(stream) is lab.events[20]


def raise_boom(event):
    raise Boom("in the listener")


def exit_program(event):
    sys.exit("in the listener")


@pytest.mark.parametrize("listener", [raise_boom, exit_program])
async def test_a_listener_that_raises_is_logged_and_harms_nothing(lab, caplog, listener):
    async with lab.open(on_event=listener) as scheduler:
        await scheduler.add(noop, Every(1))
        await lab.until(2.5)
        assert await outcomes(scheduler) == ["succeeded"] * 2
    assert len(logged(caplog, "in the listener")) == 4


async def test_events_are_logged_under_the_actors_logger(lab, caplog):
    caplog.set_level(logging.INFO, "actors")
    async with lab.open(on_event=None) as scheduler:
        await scheduler.add(work, Once(), id="a", data={"fails": 1}, retry=steady(1, 4))
        await scheduler.wait("a")
    lines = [record.getMessage() for record in caplog.records if record.name == "actors"]
    for words in ["a started", "a failed", "a retried", "4 s", "a succeeded"]:
        assert any(words in line for line in lines), words


async def test_trouble_is_logged_by_default_with_its_traceback(lab, caplog):
    async with lab.open(on_event=None) as scheduler:
        await scheduler.wait(await scheduler.add(fail, Once(), id="a"))
    assert [(r.levelname, r.kind) for r in caplog.records] == [
        ("WARNING", "failed"),
        ("ERROR", "gave_up"),
    ]
    assert 'raise Boom("it broke")' in caplog.text
