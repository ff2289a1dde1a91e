import pytest

from actors import TaskFailed, open_scheduler
from tests.processes.jobs import approve, die_after_a_step, log_line

pytestmark = [pytest.mark.real_time, pytest.mark.trio_only]


async def undone(scheduler):
    async with scheduler.events() as events:
        while not any(log_line.__name__ in run.task_id for run in await scheduler.history()):
            await anext(aiter(events))


async def test_a_process_makes_durable_calls_through_its_node(store, tmp_path):
    async with open_scheduler(store=store) as scheduler:
        handle = await scheduler.using(process=True).submit(approve, str(log := tmp_path / "log"))
        await scheduler.post(handle.id, "yes", topic="approval")
        assert await handle.result() == ["charge", "ship"]
    assert log.read_text().split() == ["charge", "ship"]


async def test_an_undo_that_died_with_its_process_is_found_by_a_replay(tmp_path):
    async with open_scheduler() as scheduler:
        path = str(log := tmp_path / "log")
        with pytest.raises(TaskFailed, match="ended early"):
            await (await scheduler.using(process=True).submit(die_after_a_step, path)).result()
        await undone(scheduler)
    assert log.read_text().split() == ["charge", "died", "refund"]
