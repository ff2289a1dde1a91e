"""What a node and a task's process say to each other.

The node sends `("run", Request)`, and the process ends that run with `("done", Reply)`. Meanwhile
the process may send `("loaded",)` after an import, `("progress", ...)`, and `("call", ...)` for its
link to the store, to which the node sends `("answer", ...)`.
"""

import copyreg
from collections.abc import Collection, Mapping, Sequence
from datetime import timedelta
from typing import Any

from msgspec import Struct

from actors._codec.addition import dump_addition, load_addition
from actors._engine.finishing import Effects
from actors._engine.runs import Lease, Saved
from actors._engine.steps import StepReport
from actors._tasks.context import Inputs
from actors._tasks.spec import Addition

copyreg.pickle(Addition, lambda each: (load_addition, (dump_addition(each),)))

importing_a_task = False
"""Set in a task's process, where importing the main script must not start its scheduler."""


class Environment(Struct, frozen=True):
    """What a process needs in order to import a task's code as its node has."""

    path: list[str]
    file: str | None  # The file of the task's module.
    sources: dict[str, tuple[str, str]]  # The path and the text of each module of a task folder.
    setup: str | None
    loop: str
    middleware: Sequence[str]  # The import names of the classes that run in the process too.
    carry: Mapping[str, str]  # The import name of each carried variable.


class Request(Struct, frozen=True):
    code: str
    environment: Environment | None  # Sent only with the first request for this code.
    is_last: bool  # If more runs may follow, a pipe for this run's output comes with the request.
    lease: Lease
    scheduled_for: int
    attempt: int
    retries_left: int
    failures: int
    data: str | None
    state: str | None
    keeps_result: bool
    inputs: Inputs
    saved: Saved | None
    actor: tuple[str, str | None] | None  # The id and the data of an addressed actor.
    held: Collection[str]
    trace: dict[str, str] | None
    carried: dict[str, str] | None
    now: int


class Reply(Struct, frozen=True):
    """If the first three fields are all `None`, the run ended in a wait or was cancelled."""

    effects: Effects | None = None
    snooze: timedelta | None = None
    error: tuple[dict[str, Any], str] | None = None  # The result of `dump_error`, and a traceback.
    step_report: StepReport | None = None
    is_exiting: bool = False  # The process is about to exit.
