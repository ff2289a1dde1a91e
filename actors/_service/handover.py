"""What the service's parent process and its workers tell each other.

| From the parent | Meaning |
| --- | --- |
| `Orders` | The worker's settings. This comes first, and carries the dashboard's sockets. |
| `activate` | Declare the tasks and start runs. This answers the worker's `ready`. |
| `pause` | Start no more runs, because a new worker is about to take over. |
| `resume` | Start runs again, because the new worker has failed. |
| `retire` | Exit after the last run, because the new worker has taken over. |
| `usage` | The tokens and processes that the replaced workers in this slot still use. |
| `refused` | The problems that kept a new worker from replacing this one. |
| `report`, `samples` | Send this worker's metrics; here are the totals of all workers. |
| `stop` | Shut down, with or without a grace period. |

A message `name` from a worker is handled by the method `Parent._on_name`.
"""

import contextlib
import functools
import os
import queue
import signal
import threading
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple, NoReturn, Self

import trio

from actors._loops.channel import Channel

CHANNEL_VARIABLE = "ACTORS_PARENT"
"""The environment variable that gives a worker the descriptor of its channel to the parent."""

SLOW_START = 10
"""Seconds after which an import, a `setup` or a plug-in that holds up a worker is reported."""


class Series(NamedTuple):
    """One Prometheus time series, with all that is needed to rebuild its metric."""

    metric: str
    documentation: str
    type: str
    sample: str
    labels: tuple[tuple[str, str], ...]


Samples = dict[Series, float]


class Loaded(NamedTuple):
    """What the running worker has loaded. A new worker takes over only if it can load as much."""

    owners: Mapping[str, Path] = {}  # The file of each declared task.
    modules: Mapping[str, Path] = {}  # The task files and the helpers that have been imported.
    problems: Sequence[str] = ()  # The problems that have been reported.


class Web(NamedTuple):
    """The port and the token that the first worker chose, which later workers keep."""

    port: int
    made_token: str | None


class Orders(NamedTuple):
    """What the parent tells a worker when it starts it. Each node of the service has a slot."""

    slot: int = 0  # The worker in slot 0 declares the tasks, follows the files and serves the page.
    slots: int = 1
    is_first: bool = True  # Whether no worker has been active yet.
    replaces: bool = False  # Whether an old worker is still running in this slot.
    is_forced: bool = False  # Whether to take over even without loading all of `loaded`.
    config_file: Path | None = None  # The first worker's choice holds even if the file vanishes.
    config: Mapping[str, Any] | None = None  # The options as the first worker read them.
    loaded: Loaded = Loaded()
    web: Web | None = None
    heartbeat: float = 0  # Seconds between reports of health, for systemd's watchdog.


class Usage(NamedTuple):
    """The tokens and processes that a paused worker's remaining runs use."""

    by_group: Mapping[str, int] = {}
    processes: int = 0
    paused_at: datetime | None = None


class ToParent:
    """A worker's end of the channel to the parent.

    A thread reads the channel, so that the worker dies with its parent even if its loop is blocked.
    """

    def __init__(self, channel: Channel) -> None:
        # Ctrl+C is for the parent to act on. This replaces the SIG_IGN that the parent set, because
        # the commands that tasks start would inherit that, but do not inherit a handler.
        signal.signal(signal.SIGINT, lambda *_: None)
        self._channel = channel
        self.orders: Orders = (channel.receive_blocking() or _die())[0]
        self.listeners = channel.descriptors  # The dashboard's sockets.
        self._messages = queue.SimpleQueue[Any]()
        self._wake: Callable[[], object] = lambda: None
        threading.Thread(target=self._read, name="actors parent", daemon=True).start()

    @classmethod
    def of_this_process(cls) -> Self | None:
        """Return the channel if this process is a worker, and otherwise `None`."""
        # The variable is removed, or a service that a task starts would take itself for a worker.
        descriptor = os.environ.pop(CHANNEL_VARIABLE, None)
        return cls(Channel.inherited(int(descriptor))) if descriptor else None

    def send(self, *message: object, descriptors: Sequence[int] = ()) -> None:
        self._channel.send_blocking(*message, descriptors=descriptors)

    def listen(self, handlers: Mapping[str, Callable[..., object]]) -> None:
        """Pass each message, including those already waiting, to its handler on this loop."""

        def deliver() -> None:
            while not self._messages.empty():
                name, *details = self._messages.get()
                handlers[name](*details)

        self._wake = functools.partial(trio.lowlevel.current_trio_token().run_sync_soon, deliver)
        self._wake()

    def _read(self) -> None:
        while (message := self._channel.receive_blocking()) is not None:
            self._messages.put(message)
            with contextlib.suppress(trio.RunFinishedError):
                self._wake()
        _die()


def _die() -> NoReturn:
    """Kill this worker, because the parent has been killed."""
    os.kill(os.getpid(), signal.SIGKILL)
    raise SystemExit(1)
