"""Calls come back as they were written, and errors are judged by what they are."""

import asyncio
import logging
import uuid
from pathlib import Path

import anyio
import pydantic
import pytest
import sentry_sdk
from sentry_sdk.integrations.logging import LoggingIntegration

import actors
from actors import Once, Snooze
from tests.scheduler.helpers import Boom, fail, outcomes, steady, work


async def raise_together(ctx, kinds):
    async def child(kind):
        raise {"net": ConnectionError("refused"), "bug": Boom("bad"), "later": Snooze(5)}[kind]

    if ctx.attempt == 1:
        async with anyio.create_task_group() as group:
            for kind in kinds:
                group.start_soon(child, kind)


@pytest.mark.parametrize(
    ("kinds", "expected"),
    [
        (["net", "net"], ["failed", "succeeded"]),
        (["net", "later"], ["failed", "succeeded"]),
        (["net", "bug"], ["failed"]),
        (["later", "later"], ["snoozed", "succeeded"]),
    ],
)
async def test_a_group_of_errors_counts_as_its_members(memory_lab, kinds, expected):
    async with memory_lab.open() as scheduler:
        retry = steady(3, on=ConnectionError)
        await scheduler.add(raise_together, Once(), data={"kinds": kinds}, retry=retry)
        await memory_lab.until(10)
        assert await outcomes(scheduler) == expected
        error = (await scheduler.history())[-1].error or ""
    assert ("ConnectionError: refused" in error) == ("net" in kinds)


def test_a_cancellation_that_the_scheduler_did_not_send_is_a_failure():
    async def cancels_itself():
        asyncio.get_running_loop().call_later(0.01, asyncio.current_task().cancel)
        await asyncio.Event().wait()

    with actors.background(loop="asyncio") as scheduler:
        run = scheduler.wait(scheduler.add(cancels_itself, Once(), retry=steady(1, 0)))
    assert (run.outcome, run.attempt) == ("failed", 2)
    assert "cancelled its asyncio task" in run.error


async def test_keep_unfinished_drops_a_call_only_while_the_last_is_under_way(lab):
    async with lab.open() as scheduler:
        once = scheduler.using(id="sync", if_exists="keep_unfinished")
        handles = [await once.submit(work, 5), await once.submit(work, 5)]
        await lab.until(3)
        handles.append(await once.submit(work, 5))
        await lab.until(10)
        handles.append(await once.submit(work, 5))
        await handles[-1].result()
    assert [handle.added for handle in handles] == [True, False, False, True]
    assert lab.starts() == [0, 10]


def every_kind(a, b=2, /, c=3, *rest: Path, d=4, **others):
    return repr((a, b, c, rest, d, others))


async def with_context(ctx, /, *numbers):
    return ctx.attempt, numbers


@pytest.mark.parametrize(
    ("args", "kwargs"),
    [((1,), {}), ((1,), {"c": 5, "rest": 6}), ((1, 2, 3, Path("x"), Path("y")), {"d": 0, "e": 1})],
)
async def test_parameters_of_every_kind_are_called_as_written(lab, args, kwargs):
    async with lab.open() as scheduler:
        handle = await scheduler.submit(every_kind, *args, **kwargs)
        assert await handle.result() == every_kind(*args, **kwargs)
        assert await (await scheduler.submit(with_context, 7, 8)).result() == (1, (7, 8))


class Patch(pydantic.BaseModel):
    name: str
    email: str | None = None
    token: uuid.UUID = pydantic.Field(default_factory=uuid.uuid4)
    parts: list["Patch"] = []
    _note: str = ""


async def echo(patch: Patch) -> Patch:
    return patch


async def test_a_model_keeps_which_of_its_fields_were_set(lab):
    patch = Patch(name="Ann", parts=[Patch(name="Bo", email=None)])
    async with lab.open() as scheduler:
        back = await (await scheduler.submit(echo, patch)).result()
        assert (back, back.token) == (patch, patch.token)
        assert back.model_dump(exclude_unset=True) == patch.model_dump(exclude_unset=True)
        patch.parts[0]._note = "lost"
        with pytest.raises(TypeError, match=r"\['parts'\]\[0\] has the private attribute _note"):
            await scheduler.submit(echo, patch)


def test_sentry_gets_one_event_with_the_traceback_of_a_give_up(caplog):
    class Local(sentry_sdk.Transport):
        def capture_envelope(self, envelope):
            events.append(envelope.get_event())

    events = []
    errors = LoggingIntegration(event_level=logging.ERROR)
    sentry_sdk.init(transport=Local(), integrations=[errors], default_integrations=False)
    try:
        with actors.background() as scheduler:
            scheduler.wait(scheduler.add(fail, Once(), retry=steady(1, 0)))
    finally:
        sentry_sdk.get_global_scope().set_client(None)
    [event] = events
    assert event["exception"]["values"][0]["stacktrace"]["frames"][-1]["function"] == "fail"
    traced = [record.levelno for record in caplog.records if record.exc_info]
    assert traced == [logging.WARNING, logging.ERROR]
