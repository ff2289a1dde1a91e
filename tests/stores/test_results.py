"""Results and progress across processes: on clients, and from a task's own process."""

import asyncio
import dataclasses
import pathlib
import threading
import time

import anyio
import pytest

import actors
from actors import Command, Once, Progress, TaskFailed


@dataclasses.dataclass
class Square:
    side: int


def grow(square: Square) -> Square:
    return Square(square.side + 1)


def unstorable():
    return object()


def halfway(ctx, until: pathlib.Path):
    ctx.progress(1, 2, "halfway")
    while not until.exists():
        time.sleep(0.01)
    return actors.current().task_id


def test_a_client_gets_the_result_from_a_node_and_after_it_has_gone(url):
    with actors.connect(url) as client:
        with actors.background(store=url, poll=0.05):
            handle = client.submit(grow, Square(1))
            assert handle.result(timeout=20) == Square(2)
            by_name = client.submit(f"{__name__}:grow", square=Square(5))
            assert by_name.result(timeout=20) == {"side": 6}
        with actors.connect(url) as other:
            assert other.result(handle.id) == {"side": 2}


def test_many_waiting_results_share_one_thread(url):
    async def main():
        async with actors.connect_async(url) as client:
            handles = [await client.submit(grow, Square(side)) for side in range(100)]
            waits = asyncio.gather(*(handle.result(timeout=30) for handle in handles))
            async with actors.open_scheduler(store=url):
                assert await waits == [Square(side + 1) for side in range(100)]
                assert sum(each.name == "actors watcher" for each in threading.enumerate()) == 1

    asyncio.run(main())


def test_a_blocking_result_on_a_loop_says_what_to_do(tmp_path):
    async def main():
        with actors.connect(f"sqlite:///{tmp_path}/tasks.db") as client:
            handle = client.submit(grow, Square(1))
            for result in (handle.result, lambda: client.result(handle.id)):
                with pytest.raises(RuntimeError, match="connect_async"):
                    result()

    asyncio.run(main())


@pytest.mark.real_time
@pytest.mark.both_loops
async def test_a_task_with_its_own_process_has_results_and_progress(store, tmp_path):
    async with actors.open_scheduler(store=store, poll=0.05) as scheduler:
        outside = scheduler.using(Once(), process=True, retry=3)
        grown, bad = await outside.submit(grow, Square(1)), await outside.submit(unstorable)
        slow, command = (
            await outside.submit(halfway, tmp_path / "go"),
            await scheduler.submit(Command("true")),
        )
        while (progress := (await scheduler.get(slow.id)).progress) is None:
            await anyio.sleep(0.02)
        assert progress == Progress(1, 2, "halfway")
        (tmp_path / "go").touch()
        assert [await each.result() for each in (grown, slow, command)] == [
            Square(2),
            slow.id,
            None,
        ]
        with pytest.raises(TaskFailed) as raised:
            await bad.result()
        assert raised.value.record.attempt == 1
