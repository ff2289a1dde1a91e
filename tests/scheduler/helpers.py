"""The bench that scheduler tests work on, and the tasks that most of them use."""

import contextlib
from datetime import UTC, datetime, timedelta

import anyio

from actors import Retry, background, open_scheduler
from actors._clock import VirtualClock

T0 = datetime(2026, 1, 1, tzinfo=UTC)
HOUR = 3600
DAY = 24 * HOUR
PATIENCE = 20
"""Real seconds after which a thread stops waiting, so that a failing test still ends."""


def at(seconds):
    return T0 + timedelta(seconds=seconds)


def offset(instant):
    return round((instant - T0).total_seconds(), 6)


def steady(retries, delay=1, **options):
    """Retries that all wait exactly `delay`."""
    return Retry(retries, delay=delay, factor=1, max_delay=delay, jitter=0, **options)


class Boom(Exception):
    pass


class Gauge:
    """Counts the runs that are inside it."""

    def __init__(self):
        self.now = self.peak = 0

    def __enter__(self):
        self.now += 1
        self.peak = max(self.peak, self.now)

    def __exit__(self, *_):
        self.now -= 1


class Lab:
    """Opens schedulers on one store and clock, and keeps what they and their tasks report.

    Virtual time moves only when all work is done, so `await lab.until(5)` also lets everything
    that is due by then come to rest, on any store.
    """

    def __init__(self, store, *, virtual=True, loop="trio"):
        self.store = store
        self.loop = loop
        self.clock = VirtualClock(T0) if virtual else None
        self.events = []
        self.notes = []
        self.gauge = Gauge()
        self.shared = {"notes": self.notes, "gauge": self.gauge}
        self._heard = None

    def open(self, **options):
        return open_scheduler(**self._options(options))

    def background(self, **options):
        return background(**self._options(options) | {"clock": None, "loop": self.loop})

    def _options(self, options):
        usual = {"store": self.store, "clock": self.clock, "shared": self.shared}
        return {**usual, "on_event": self._hear, **options}

    def _hear(self, event):
        self.events.append(event)
        if self._heard is not None:
            self._heard.set()

    @property
    def now(self):
        return offset(self.clock.now())

    async def until(self, seconds):
        assert seconds > self.now
        await self.clock.advance(at(seconds) - self.clock.now())

    async def event(self, kind, task_id=None, count=1):
        """Wait until there have been `count` such events."""
        while len(self.of(kind, task_id)) < count:
            self._heard = anyio.Event()
            await self._heard.wait()

    def of(self, kind, task_id=None):
        return [e for e in self.events if e.kind == kind and task_id in (None, e.task_id)]

    def kinds(self, task_id):
        return [event.kind for event in self.events if event.task_id == task_id]

    def ids(self, kind):
        return [event.task_id for event in self.of(kind)]

    def times(self, kind, task_id=None):
        return [offset(event.at) for event in self.of(kind, task_id)]

    def starts(self, task_id=None):
        return self.times("started", task_id)

    def dues(self, kind, task_id=None):
        return [offset(event.scheduled_for) for event in self.of(kind, task_id)]


async def status(scheduler, task_id):
    return (await scheduler.get(task_id)).status


async def task_ids(scheduler, **filters):
    return [info.id for info in await scheduler.tasks(**filters)]


async def outcomes(scheduler, task_id=None):
    """Oldest first."""
    return [run.outcome for run in reversed(await scheduler.history(task_id, limit=None))]


def actor(scheduler, *path):
    node = scheduler.tree()
    for name in path:
        (node,) = (child for child in node.children if child.name == name)
    return node


def logged(caplog, text):
    """The records at WARNING or above that mention `text`, in the message or the exception."""
    return [
        record
        for record in caplog.records
        if record.levelname not in ("DEBUG", "INFO")
        and text in f"{record.getMessage()} {record.exc_info and record.exc_info[1]!r}"
    ]


@contextlib.contextmanager
def released(event):
    """Let the threads that wait for `event` go when the block ends, also if it fails."""
    try:
        yield
    finally:
        event.set()


async def noop():
    pass


async def work(ctx, seconds=0, fails=0):
    """Takes `seconds`, and fails the first `fails` attempts of each occurrence."""
    with ctx.shared["gauge"]:
        await anyio.sleep(seconds)
    if ctx.attempt <= fails:
        raise Boom(f"attempt {ctx.attempt}")


async def fail():
    raise Boom("it broke")


async def hang():
    await anyio.sleep_forever()


async def note(ctx, text="ran", seconds=0):
    ctx.shared["notes"].append(text)
    await anyio.sleep(seconds)


async def alert(ctx, task_id, error):
    ctx.shared["notes"].append((task_id, error))
