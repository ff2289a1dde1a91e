"""A scheduler on a thread of its own, for hosts that run no event loop."""

import contextlib
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from typing import Unpack

from actors._api.blocking import BlockingScheduler
from actors._api.opening import opened
from actors._api.scheduler import Scheduler
from actors._loops.bridge import run_on
from actors._node.settings import SchedulerOptions, Settings
from actors._run.host import logger


@contextlib.contextmanager
def background(**options: Unpack[SchedulerOptions]) -> Iterator[BlockingScheduler]:
    """Run a scheduler on its own thread, and shut it down gracefully when the block is left."""
    settings = Settings.of(options)
    started: Future[Scheduler] = Future()
    ended: Future[None] = Future()

    async def serve() -> None:
        async with opened(settings) as scheduler:
            started.set_result(scheduler)
            await scheduler._root.wait_until_stopped()

    def host() -> None:
        try:
            run_on(settings.loop, serve)
        except BaseException as error:
            if started.done():  # the host would not learn of it before its block ends
                logger.critical("the scheduler has stopped: %r", error)
            (ended if started.done() else started).set_exception(error)
        else:
            ended.set_result(None)

    # A daemon, because a host that never leaves the block must still be able to exit.
    thread = threading.Thread(target=host, name="actors", daemon=True)
    thread.start()
    scheduler = started.result().blocking
    try:
        yield scheduler
    finally:
        if scheduler._forked is None:  # or it is the parent's to stop
            _stop(scheduler, thread)
            ended.result()


def _stop(scheduler: BlockingScheduler, thread: threading.Thread) -> None:
    try:
        scheduler.stop()
    except KeyboardInterrupt:
        scheduler.stop(0)
        raise
    finally:
        thread.join()
