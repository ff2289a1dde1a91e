"""Rows and runs to put into a store."""

from collections.abc import Collection
from datetime import UTC, datetime, timedelta
from typing import Any

import attrs
from msgspec.structs import replace

from actors._model.enums import Outcome
from actors._model.reports import RunRecord
from actors._model.row import Hold, Lease, Occurrence, Row, StopReason
from actors._schedules import Every
from actors._tasks.code import Code
from actors._tasks.definition import define
from actors._values import EARLIEST, FOREVER, TICK
from actors.stores._contract import Lacking

NOW = datetime(2030, 1, 1, microsecond=1, tzinfo=UTC)
GONE = "gone:work"
LACKING = Lacking(code=frozenset([GONE]), ids=frozenset(["damaged"]))


def at(seconds: float) -> datetime:
    return NOW + timedelta(seconds=seconds)


def a_row(
    task_id: str,
    due: float | None = 1,
    *,
    code: str = "tasks:work",
    group: str = "default",
    priority: int = 0,
    app: str | None = None,
    own_schedule: bool = False,
    holds: Collection[Hold] = (),
    **fields: Any,
) -> Row:
    options = {"group": group, "priority": priority}
    definition = define(Code(code), options, schedule=not own_schedule, data=False)
    next_at = None if due is None else at(due)
    row = Row(task_id, 1, attrs.evolve(definition, app=app), Every(60), None, None, NOW, next_at)
    return replace(row, holds=frozenset(holds), **fields)


def finished_row(task_id: str, when: float = 0, **fields: Any) -> Row:
    return a_row(task_id, None, finished_at=at(when), **fields)


def leased(ending: StopReason | None = None) -> tuple[Occurrence]:
    return (Occurrence(at(-5), 1, at(-5), False, 1, 0, Lease("1", 7, "web"), at(-4), ending),)


def removed_row(task_id: str) -> Row:
    return a_row(task_id, holds={Hold.REMOVED}, occurrences=leased(StopReason.REMOVED))


def elaborate_row(task_id: str) -> Row:
    """One that differs from a plain row in every field."""
    return finished_row(
        task_id,
        7,
        code="shop.jobs:Bill",
        group="é",
        priority=-(2**31) + 1,
        app="shop",
        holds={Hold.PAUSED, Hold.SUSPENDED},
        order=2**63 - 1,
        schedule=Every(7, start=NOW),
        anchor=EARLIEST + TICK,
        data='{"text":"é\\u0000\'"}',
        state=f'{{"text":"{"x" * 1_000_000}"}}',
        occurrences=(*leased(StopReason.INTERRUPTED), Occurrence(NOW, 2, FOREVER, True, 3, 2)),
        numbered=2,
        failures=3,
        losses=4,
        last_run=at(-1),
        last_outcome=Outcome.LOST,
        gave_up=True,
    )


def of_every_status() -> list[Row]:
    def retry(seconds: float) -> dict[str, Any]:
        occurrence = Occurrence(at(-9), 1, at(seconds), attempt=1, retries=1)
        return {"occurrences": (occurrence,), "last_run": at(-9), "last_outcome": Outcome.FAILED}

    return [
        a_row("waiting", 1),
        a_row("waiting, gone", 1, code=GONE),
        a_row("queued", -1),
        a_row("queued just now", 0),
        a_row("queued, gone", -1, code=GONE),
        a_row("damaged", -1),
        a_row("running", 60, occurrences=leased()),
        a_row("running, gone", None, occurrences=leased(), code=GONE),
        a_row("running, paused", occurrences=leased(), holds={Hold.PAUSED}),
        a_row("retrying", None, **retry(5)),
        a_row("retrying now", None, **retry(-1)),
        a_row("retrying, gone", None, code=GONE, **retry(5)),
        a_row("paused", -1, holds={Hold.PAUSED}),
        a_row("paused, gone", -1, holds={Hold.GROUP_PAUSED}, code=GONE),
        a_row("paused, asked", holds={Hold.PAUSED}, occurrences=(Occurrence(NOW, 1, NOW, True),)),
        a_row("suspended", holds={Hold.SUSPENDED}),
        a_row("retired", holds={Hold.RETIRED}, app="shop"),
        finished_row("done"),
        finished_row("done, gone", code=GONE),
        finished_row("failed", gave_up=True),
        removed_row("removed"),
    ]


def a_run(task_id: str, ended: float = 0, **fields: Any) -> RunRecord:
    times = at(ended - 1), at(ended)
    run = RunRecord(task_id, at(ended - 2), 1, *times, Outcome.SUCCEEDED, "web")
    return attrs.evolve(run, **fields)
