"""A call of `enqueue` as a task's data.

Arguments are stored by name, where `Limit(per=...)` and people can see them. What else it takes to
give back the call as it was made is under one more key, which no parameter can have.
"""

import inspect
import json
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, Self

import attrs
from django.conf import settings
from django.tasks import Task, TaskResult, TaskResultStatus
from django.utils import timezone
from django.utils.json import normalize_json

from actors._tasks.signatures import signature_of

KEY = "django.tasks"
_CHOICES = ("backend", "priority", "queue_name")
"""What `Task.using` changes, beside `run_after`."""


@attrs.frozen
class Call:
    task: Task
    args: Sequence[Any]
    kwargs: Mapping[str, Any]
    enqueued_at: datetime | None
    """`None` if it was not enqueued, but scheduled or added."""

    def as_data(self, declared: Task) -> dict[str, Any]:
        """It raises `TypeError` unless the call fits."""
        try:
            call_signature(self.task).bind(*self.args, **self.kwargs)
        except TypeError as error:
            raise TypeError(f"{self.task.name}(): {error}") from None
        if KEY in self.kwargs:
            raise TypeError(f"{self.task.name}(): the keyword {KEY!r} is reserved")
        named = dict(zip(_positional_names(self.task), self.args, strict=False))
        rest = {
            "enqueued_at": self.enqueued_at,
            "run_after": aware(self.task.run_after),
            "positional": list(named),
            "unnamed": self.args[len(named) :],
            "using": {
                name: value
                for name in _CHOICES
                if (value := getattr(self.task, name)) != getattr(declared, name)
            },
        }
        return {**named, **self.kwargs, KEY: {name: each for name, each in rest.items() if each}}

    @classmethod
    def from_data(cls, declared: Task, data: Mapping[str, Any]) -> Self:
        kwargs = dict(data)
        rest = kwargs.pop(KEY, {})
        args = [*map(kwargs.pop, rest.get("positional", ())), *rest.get("unnamed", ())]
        task = declared.using(run_after=local(rest.get("run_after")), **rest.get("using", {}))
        return cls(task, args, kwargs, rest.get("enqueued_at"))

    def result(self, id: str, **fields: Any) -> TaskResult:
        """As it is before its first attempt, but for `fields`."""
        result = TaskResult(
            task=self.task,
            id=id,
            status=TaskResultStatus.READY,
            enqueued_at=local(self.enqueued_at),
            started_at=None,
            last_attempted_at=None,
            finished_at=None,
            args=[],
            kwargs={},
            backend=self.task.backend,
            errors=[],
            worker_ids=[],
        )
        # Set afterwards, or it would refuse a date in the data of a task that was not enqueued.
        return update(result, args=list(self.args), kwargs=dict(self.kwargs), **fields)


def as_json(value: object) -> Any:
    """As Django says it comes back from JSON: tuples are lists, and keys are text."""
    return json.loads(json.dumps(normalize_json(value)))


def update(result: TaskResult, **fields: Any) -> TaskResult:
    """It is frozen to all but backends."""
    for name, value in fields.items():
        object.__setattr__(result, name, value)
    return result


def call_signature(task: Task) -> inspect.Signature:
    """Without the context."""
    signature = signature_of(task.func)
    parameters = list(signature.parameters.values())
    return signature.replace(parameters=parameters[1:] if task.takes_context else parameters)


def aware(moment: datetime | None) -> datetime | None:
    if moment is None or timezone.is_aware(moment):
        return moment
    return moment.replace(tzinfo=timezone.get_default_timezone())


def local(moment: datetime | None) -> datetime | None:
    """As the project has its times: without `USE_TZ`, naive."""
    if moment is None or settings.USE_TZ:
        return moment
    return moment.astimezone(timezone.get_default_timezone()).replace(tzinfo=None)


def _positional_names(task: Task) -> list[str]:
    parameters = call_signature(task).parameters.values()
    if any(each.kind is each.POSITIONAL_ONLY for each in parameters):
        return []  # a keyword may have the same name
    return [each.name for each in parameters if each.kind is each.POSITIONAL_OR_KEYWORD]
