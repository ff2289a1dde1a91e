"""Wrapping a task of `django.tasks`, which is an object, in a function that the scheduler runs.

The function has the task's own import name, so any process that has the app can find it.
"""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from django.tasks import DEFAULT_TASK_QUEUE_NAME, Task

from actors._tasks.decorator import task as with_options
from actors._tasks.names import find
from actors.django._calls import call_signature


@functools.cache
def function_for(task: Task) -> Callable[..., Any]:
    # `_running` is imported by the first run, so that a web process does not load a node's code.
    def run(**data: Any) -> Any:
        from actors.django import _running

        return _running.run(task, data)

    async def run_async(**data: Any) -> Any:
        from actors.django import _running

        return await _running.run_async(task, data)

    function: Any = run_async if inspect.iscoroutinefunction(task.func) else run
    functools.update_wrapper(function, task.func)  # This also copies the options of `@actors.task`.
    function.__signature__ = _by_keyword(call_signature(task))
    function.django_task = task
    options: dict[str, Any] = {}
    if task.priority:
        options["priority"] = int(task.priority)
    if task.queue_name != DEFAULT_TASK_QUEUE_NAME:
        options["group"] = task.queue_name
    return with_options(function, **options)  # type: ignore[no-any-return]


def task_named(name: str) -> Task | None:
    """Return the Django task with this import name. Raise `ValueError` if the import fails."""
    return getattr(find(name), "django_task", None)


def _by_keyword(signature: inspect.Signature) -> inspect.Signature:
    """Return the signature that the task's data must fit, in which all arguments are named.

    `ctx` is left out, so that the scheduler passes no context: to Django it is an ordinary
    argument.
    """
    parameters = list(signature.parameters.values())
    has_names = not any(each.kind is each.POSITIONAL_ONLY for each in parameters)
    named = [
        each
        for each in parameters
        if each.name != "ctx"
        and (
            each.kind is each.KEYWORD_ONLY
            or (has_names and each.kind is each.POSITIONAL_OR_KEYWORD)
        )
    ]
    rest = inspect.Parameter("_other_data", inspect.Parameter.VAR_KEYWORD)
    return signature.replace(parameters=[*named, rest])
