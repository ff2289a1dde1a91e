"""Converting between a call of a Django task and the data of a one-shot.

Arguments are stored by name, where `Limit(per=...)` and people can see them. Whatever else is
needed to rebuild the call is stored under `KEY`, which cannot be a parameter's name.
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
_USING_FIELDS = ("backend", "priority", "queue_name")
"""The fields that `Task.using` can change, apart from `run_after`."""


@attrs.frozen
class TaskCall:
    task: Task
    args: Sequence[Any]
    kwargs: Mapping[str, Any]
    enqueued_at: datetime | None
    """This is `None` if the task was scheduled or added, and not enqueued."""

    def as_data(self, declared: Task) -> dict[str, Any]:
        """Return the data to store. Raise `TypeError` if the arguments do not fit the function."""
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
                for name in _USING_FIELDS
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
        """Return the result as it is before the first attempt, with `fields` laid over it."""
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
        # The arguments are set afterwards, because the constructor accepts only JSON, and the data
        # of a task that was not enqueued may hold dates.
        return update(result, args=list(self.args), kwargs=dict(self.kwargs), **fields)


def as_json(value: object) -> Any:
    """Return the value as it comes back from JSON, which is what Django promises a task."""
    return json.loads(json.dumps(normalize_json(value)))


def update(result: TaskResult, **fields: Any) -> TaskResult:
    """Set fields of a result, which is frozen to everything but its backend."""
    for name, value in fields.items():
        object.__setattr__(result, name, value)
    return result


def call_signature(task: Task) -> inspect.Signature:
    """Return the signature that callers see, which lacks the context parameter."""
    signature = signature_of(task.func)
    parameters = list(signature.parameters.values())
    return signature.replace(parameters=parameters[1:] if task.takes_context else parameters)


def aware(moment: datetime | None) -> datetime | None:
    if moment is None or timezone.is_aware(moment):
        return moment
    return moment.replace(tzinfo=timezone.get_default_timezone())


def local(moment: datetime | None) -> datetime | None:
    """Convert a time to the project's convention, which is naive without `USE_TZ`."""
    if moment is None or settings.USE_TZ:
        return moment
    return moment.astimezone(timezone.get_default_timezone()).replace(tzinfo=None)


def _positional_names(task: Task) -> list[str]:
    parameters = call_signature(task).parameters.values()
    if any(each.kind is each.POSITIONAL_ONLY for each in parameters):
        return []  # A keyword argument may then have the same name as a positional one.
    return [each.name for each in parameters if each.kind is each.POSITIONAL_OR_KEYWORD]
