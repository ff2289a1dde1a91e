"""A task's row and history as a `TaskResult`."""

import builtins
import re
from collections.abc import Sequence
from datetime import datetime
from typing import Any

from django.tasks import TaskResult, TaskResultStatus
from django.tasks.base import TaskError

from actors._model.enums import Outcome, Status
from actors._model.reports import RunRecord, TaskInfo
from actors.django._calls import TaskCall, local, update
from actors.django._client import client

_FALLBACK_ERROR_CLASS = "actors.TaskFailed"


def stored_result(info: TaskInfo, call: TaskCall) -> TaskResult:
    """Build the result from the store. A repeating task shows only the attempt under way."""
    if info.node and info.started_at:
        runs = _runs_of(info) if call.enqueued_at else []
        return running_result(info.id, call, runs, info.node, info.started_at)
    finished = info.status in (Status.DONE, Status.FAILED)
    runs = _runs_of(info) if finished or call.enqueued_at else []
    result = call.result(info.id, **_attempts(runs))
    if not finished:
        return result
    update(result, finished_at=local(runs[-1].finished_at) if runs else None)
    if info.last_outcome is Outcome.SUCCEEDED:
        value = client.result(info.id, timeout=0) if call.enqueued_at else None
        return update(result, status=TaskResultStatus.SUCCESSFUL, _return_value=value)
    if not runs or runs[-1].outcome is not Outcome.FAILED:
        reason = f"{info.id!r} was missed, interrupted or lost"
        result.errors.append(
            TaskError(exception_class_path=_FALLBACK_ERROR_CLASS, traceback=reason)
        )
    return update(result, status=TaskResultStatus.FAILED)


def running_result(
    id: str, call: TaskCall, earlier: Sequence[RunRecord], node: str, since: datetime
) -> TaskResult:
    result = call.result(id, status=TaskResultStatus.RUNNING, **_attempts(earlier))
    result.worker_ids.append(node)
    began = local(since)
    return update(result, started_at=result.started_at or began, last_attempted_at=began)


def _runs_of(info: TaskInfo) -> list[RunRecord]:
    """Return the task's runs, oldest first, without any that ended after `info` was read."""
    if info.last_run is None:
        return []
    runs = client.history(info.id, limit=None)
    return [run for run in reversed(runs) if run.started_at <= info.last_run]


def _attempts(runs: Sequence[RunRecord]) -> dict[str, Any]:
    if not runs:
        return {}
    return {
        "started_at": local(runs[0].started_at),
        "last_attempted_at": local(runs[-1].started_at),
        "worker_ids": [run.node for run in runs],
        "errors": [
            task_error(run.error or "", run.traceback or run.error or "")
            for run in runs
            if run.outcome is Outcome.FAILED
        ],
    }


def task_error(description: str, traceback: str) -> TaskError:
    """Build Django's error, finding the module of the exception's class in the traceback."""
    start = re.escape(description.partition("\n")[0][:100])
    qualified = re.findall(rf"^(?:  \| )?((?:[\w<>]+\.)*){start}", traceback, re.MULTILINE)
    name = description.partition(":")[0]
    if qualified and qualified[-1]:
        path = qualified[-1] + name
    else:
        path = f"builtins.{name}" if hasattr(builtins, name) else _FALLBACK_ERROR_CLASS
    return TaskError(exception_class_path=path, traceback=traceback)
