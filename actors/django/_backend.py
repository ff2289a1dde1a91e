"""The backend of `django.tasks`."""

import secrets
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from django.apps import apps
from django.core import checks
from django.db import connection, transaction
from django.tasks import Task, TaskResult
from django.tasks.backends.base import BaseTaskBackend
from django.tasks.exceptions import InvalidTask, InvalidTaskBackend, TaskResultDoesNotExist
from django.tasks.signals import task_enqueued

from actors._errors import UnknownTask
from actors._schedules import Once
from actors._tasks.names import name_of
from actors._tasks.options import TaskOptions
from actors.django import _settings
from actors.django._adapter import function_for, task_named
from actors.django._calls import TaskCall, as_json, aware
from actors.django._client import client
from actors.django._results import stored_result

_NOT_INSTALLED = "actors.django.Backend needs 'actors.django' in INSTALLED_APPS"


class Backend(BaseTaskBackend):
    """Adds each enqueued call as a one-shot, in the current transaction. A queue is a group.

    The inherited async methods call the plain ones in the ORM's thread, and so join its transaction
    too.
    """

    supports_defer = True
    supports_async_task = True
    supports_get_result = True
    supports_priority = True

    def enqueue(self, task: Task, args: Sequence[Any], kwargs: Mapping[str, Any]) -> TaskResult:
        self.validate_task(task)
        declared = _declared(task)
        call = TaskCall(task, as_json(args), as_json(kwargs), datetime.now(UTC))
        # Django promises fewer than 64 characters, and applications put these ids in URLs.
        result = call.result(f"{task.name[:30]}-{secrets.token_hex(16)}")
        options = TaskOptions(id=result.id, data=call.as_data(declared), keep_result=True)
        if task.priority != declared.priority:
            options["priority"] = int(task.priority)
        if task.queue_name != declared.queue_name:
            options["group"] = task.queue_name

        def add() -> None:
            client.add(function_for(declared), Once(aware(task.run_after)), **options)
            task_enqueued.send(type(self), task_result=result)

        if _settings.database_alias() is None and connection.in_atomic_block:
            transaction.on_commit(add)  # A separate store cannot join the transaction.
        else:
            add()
        return result

    def get_result(self, result_id: str) -> TaskResult:
        try:
            info = client.get(str(result_id))
            if declared := task_named(info.task):
                return stored_result(info, TaskCall.from_data(declared, info.data))
        # The id is unknown or malformed, or the task's code is gone.
        except (UnknownTask, ValueError) as error:
            raise TaskResultDoesNotExist(result_id) from error
        raise TaskResultDoesNotExist(result_id)

    def check(self, **kwargs: object) -> list[Any]:
        errors = []
        if not apps.is_installed("actors.django"):
            errors.append(checks.Error(_NOT_INSTALLED, id="actors.E002"))
        if self.options:
            message = f"TASKS[{self.alias!r}] takes no OPTIONS: put the scheduler's in ACTORS"
            errors.append(checks.Error(message, id="actors.E003"))
        return errors


def _declared(task: Task) -> Task:
    """Return the task as a worker finds it: as its module defines it, before any `using`."""
    if not apps.is_installed("actors.django"):
        raise InvalidTaskBackend(_NOT_INSTALLED)
    try:
        declared = task_named(name_of(task.func))
    except ValueError:
        declared = None
    if declared is None or declared.func is not task.func:
        raise InvalidTask(
            f"a worker finds a task by its function's name, but {task.module_path} is not this "
            "task: put @task above the def"
        )
    return declared
