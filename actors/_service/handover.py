"""What the service's parent process and its workers tell each other.

| From the parent | Meaning |
| --- | --- |
| `Orders` | It is the first message, and has the dashboard's sockets with it. |
| `activate` | Declare the tasks and start runs. It follows the worker's `ready`. |
| `pause`, `resume`, `retire` | Start no more runs; go on after all; exit after the last run. |
| `usage` | What the runs of the replaced workers have taken. |
| `refused` | Why the worker that was to replace this one has not. |
| `stop` | Shut down, with or without a grace period. |

Each message from a worker goes to the method of `Parent` that has its name after `_on_`.
"""

from collections.abc import Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

VARIABLE = "ACTORS_PARENT"
"""In a worker, it has the descriptor of the channel to the parent."""

SLOW_START = 10
"""Seconds after which an import, a `setup` or a plug-in that holds up a worker is reported."""

Series = tuple[str, str, str, str, tuple[tuple[str, str], ...]]
"""A metric's name, help text and type, and then one sample's name and labels."""

Figures = dict[Series, float]


class Loaded(NamedTuple):
    """What the running code has loaded. A worker that cannot load it too does not take over."""

    owners: Mapping[str, Path] = {}  # The file of each declared task.
    modules: Mapping[str, Path] = {}  # The task files and the helpers that have been imported.
    problems: Sequence[str] = ()


class Web(NamedTuple):
    port: int
    made_token: str | None


class Orders(NamedTuple):
    slot: int = 0  # The worker in slot 0 declares the tasks, follows the files and serves the page.
    slots: int = 1
    is_first: bool = True  # No worker has yet begun to run tasks.
    replaces: bool = False
    is_forced: bool = False  # It takes over even if it cannot load all that the old one has.
    config_file: Path | None = None  # It is still the config file while it is missing.
    config: Mapping[str, Any] | None = None  # As the first worker has read it.
    loaded: Loaded = Loaded()
    web: Web | None = None
    heartbeat: float = 0  # Seconds between reports of health, for systemd's watchdog.


class Usage(NamedTuple):
    by_group: Mapping[str, int] = {}
    processes: int = 0
    paused_at: datetime | None = None
