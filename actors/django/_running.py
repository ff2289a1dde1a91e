"""One attempt at a task of `django.tasks`: its context, its signals and its return value."""

import asyncio
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any, cast

from asgiref.sync import sync_to_async
from django.tasks import Task, TaskContext, TaskResultStatus
from django.tasks.signals import task_finished, task_started
from django.utils import timezone

from actors._errors import Snooze, StepMismatch, TaskTimeout, UnstorableResult
from actors._model.failure import describe, trace
from actors._run.attempt import Attempt
from actors._tasks.current import activity
from actors._tasks.retry import retry_delay
from actors.django._calls import TaskCall, as_json, update
from actors.django._client import client
from actors.django._results import running_result, task_error


def run(declared: Task, data: Mapping[str, Any]) -> Any:
    attempt = _DjangoAttempt(declared, data)
    try:
        returned = attempt.checked(attempt.call())
    except BaseException as error:
        attempt.failed(error)
        raise
    attempt.succeeded(returned)
    return returned


async def run_async(declared: Task, data: Mapping[str, Any]) -> Any:
    """Like `run`, but read the history and send the signals in the ORM's thread."""
    attempt = await sync_to_async(_DjangoAttempt)(declared, data)
    try:
        returned = attempt.checked(await attempt.call())
    except (Exception, SystemExit, asyncio.CancelledError) as error:
        await sync_to_async(attempt.failed)(error)
        raise
    await sync_to_async(attempt.succeeded)(returned)
    return returned


class _DjangoAttempt:
    """Keeps the `TaskResult` of one attempt, and sends Django's signals about it.

    Errors of receivers are only logged, or they would cause a retry of work that is done.
    """

    def __init__(self, declared: Task, data: Mapping[str, Any]) -> None:
        self._attempt = attempt = cast(Attempt, activity.get())
        self._ctx = ctx = attempt.ctx
        self._options = attempt.run.definition.options
        self._call = TaskCall.from_data(declared, data)
        self._sender = type(self._call.task.get_backend())
        runs = client.history(ctx.task_id, limit=ctx.attempt - 1) if ctx.attempt > 1 else ()
        earlier = [run for run in reversed(runs) if run.key == ctx.key]
        node = attempt.run.node
        self._result = running_result(ctx.task_id, self._call, earlier, node, datetime.now(UTC))
        if attempt.run.begins_attempt:
            task_started.send_robust(self._sender, task_result=self._result)

    def call(self) -> Any:
        call = self._call
        context = [TaskContext(task_result=self._result)] if call.task.takes_context else []
        return call.task.func(*context, *call.args, **call.kwargs)

    def checked(self, returned: object) -> Any:
        try:
            return as_json(returned) if self._call.enqueued_at else returned
        except (TypeError, ValueError) as error:
            raise UnstorableResult(f"its return value is not JSON: {error}") from None

    def succeeded(self, returned: object) -> None:
        if self._ctx._cancelled:
            self._cut_off()
        elif not self._attempt.is_unwinding:
            self._finish(status=TaskResultStatus.SUCCESSFUL, _return_value=returned)

    def failed(self, error: BaseException) -> None:
        if self._ctx._cancelled:
            self._cut_off()
        elif not self._attempt.is_unwinding:
            self._fail(error)

    def _cut_off(self) -> None:
        """Report a timeout as a failure, however the task ended.

        Other cancellations send nothing.
        """
        timeout = self._options.timeout
        if timeout and self._attempt.reason is None and not self._ctx.stopping:
            self._fail(TaskTimeout(f"the attempt took more than {timeout.total_seconds():g} s"))

    def _fail(self, error: BaseException) -> None:
        if not self._runs_again(error):
            self._result.errors.append(task_error(describe(error), trace(error)))
            self._finish(status=TaskResultStatus.FAILED)

    def _runs_again(self, error: BaseException) -> bool:
        if isinstance(error, Snooze | UnstorableResult | StepMismatch):
            return isinstance(error, Snooze)
        return retry_delay(self._options.retry, self._attempt.run.retries, error, 0) is not None

    def _finish(self, **fields: Any) -> None:
        update(self._result, finished_at=timezone.now(), **fields)
        task_finished.send_robust(self._sender, task_result=self._result)
