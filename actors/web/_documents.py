"""Tasks, runs and events, made safe to send whatever users have put in them."""

import itertools
import math
import re
from collections.abc import Callable, Iterator, Mapping
from datetime import date, time, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID

import attrs

from actors import ErrorGroup, Event, EventKind, RunRecord, StepRecord, TaskInfo, WaitingLetter
from actors._formats.as_json import fields

Document = dict[str, Any]

MAX_TEXT_LENGTH = 100_000
MAX_VALUES = 5_000
MAX_DEPTH = 20
MORE = "[...]"
MASK = "***"

# A command line or a traceback may well quote the URL of the store.
_PASSWORD = re.compile(r"(://[^\s:/@]*:)[^\s/]+(?=@)|(password=)[^\s&'\"]+", re.IGNORECASE)

_COMMAND = "command:"


def text(value: object, convert: Callable[[object], str] = str) -> str:
    """Return any object as text of a bounded length, with connection passwords masked."""
    try:
        whole = convert(value)
    except Exception:
        return f"<{type(value).__name__}>"
    if "://" in whole or "password=" in whole.lower():
        whole = _PASSWORD.sub(rf"\1\2{MASK}", whole)
    return whole if len(whole) <= MAX_TEXT_LENGTH else f"{whole[:MAX_TEXT_LENGTH]} {MORE}"


def has_mask(shown: str) -> bool:
    return any(found[0].endswith(MASK) for found in _PASSWORD.finditer(shown))


def task(info: TaskInfo) -> Document:
    """Describe a task for a list, without its data and state, which may be a mebibyte each."""
    document = fields(info)
    del document["data"], document["state"], document["declared"], document["command"]
    running = next((job for job in info.jobs if job.started_at), None)
    document["run"] = running and f"{running.key}/{running.attempt}"
    document["stopping"] = running is not None and running.stopping
    return _with_text(document, "task", "schedule", "description", "on_give_up", "problem")


def whole_task(info: TaskInfo) -> Document:
    declared = _with_text(dict(info.declared), "schedule", "description", "on_give_up")
    declared |= {"data": bounded(declared["data"])} if "data" in declared else {}
    values = {"data": bounded(info.data), "state": bounded(info.state), "declared": declared}
    return task(info) | values


def error_group(group: ErrorGroup, for_reader: bool) -> Document:
    name = code_without_commands(group.task) if for_reader else group.task
    return _with_text(fields(group) | {"task": name}, "task", "error", "message")


def step(record: StepRecord) -> Document:
    return _with_text(fields(record), "error") | bounded({"result": record.result})


def run(record: RunRecord) -> Document:
    late = max(record.started_at - record.scheduled_for, timedelta())
    document = fields(record) | {"late": late if record.attempt == 1 else None}
    return _with_text(document, "error", "traceback", "output")


def letter(waiting: WaitingLetter) -> Document:
    return fields(waiting) | bounded({"message": waiting.message})


def event(happened: Event, node: str | None) -> Document:
    document = fields(happened) | {"node": node}
    if (error := happened.error) is not None:
        document["error"] = f"{type(error).__name__}: {text(error)}".removesuffix(": ")
    return document


def ending(record: RunRecord) -> Document:
    """Rebuild the event that ended a run on another node from the run's record."""
    kind = EventKind(record.outcome.value)
    ended = Event(kind, record.task_id, record.finished_at, record.scheduled_for, record.attempt)
    return event(ended, record.node) | {"error": record.error and text(record.error), "group": None}


def _with_text(document: Document, *names: str) -> Document:
    return document | {
        name: text(document[name]) for name in names if document.get(name) is not None
    }


def bounded(data: Mapping[str, Any]) -> Document:
    """Convert data to JSON values of a bounded size. In memory it can be huge or cyclic."""
    budget = iter(range(MAX_VALUES))

    def within_budget(values: Any) -> Iterator[Any]:
        return itertools.takewhile(lambda _: next(budget, None) is not None, list(values))

    def convert(value: object, within: tuple[int, ...]) -> Any:
        if id(value) in within or len(within) > MAX_DEPTH:
            return MORE
        inner = (*within, id(value))
        match value:
            case None | bool():
                return value
            case int() if value.bit_length() <= 1024:
                return value
            case float() if math.isfinite(value):
                return value
            case timedelta():
                return value.total_seconds()
            case date() | time():
                return value.isoformat()
            case str() | Decimal() | UUID():
                return text(value)
            case dict():
                pairs = {
                    text(key): convert(each, inner) for key, each in within_budget(value.items())
                }
                return pairs | {MORE: MORE} if len(pairs) < len(value) else pairs
            case list() | tuple():
                items = [convert(each, inner) for each in within_budget(value)]
                return [*items, MORE] if len(items) < len(value) else items
        return text(value, repr)

    return dict(convert(dict(data), ()))


def without_commands(info: TaskInfo) -> TaskInfo:
    """Hide the text of commands, which may hold a password, from a visitor who may only read.

    A command keeps its description only if that was not made from its text.
    """
    description, declared = info.description, dict(info.declared)
    if info.task.startswith(_COMMAND):
        is_summary = info.command is None or info.command.startswith(description or "")
        # An edited description may quote the command too, since the form starts from the old one.
        description = None if is_summary or "description" in info.edited else description
        declared |= dict.fromkeys(declared.keys() & {"description"})
    if alert := declared.get("on_give_up"):
        declared["on_give_up"] = code_without_commands(alert)
    return attrs.evolve(
        info,
        task=code_without_commands(info.task),
        on_give_up=info.on_give_up and code_without_commands(info.on_give_up),
        description=description,
        declared=declared,
    )


def problem_without_commands(text: str) -> str:
    """Hide a problem of a crontab or a config file, since its message may quote a command."""
    place = text.partition(": ")[0]
    in_python = place.rstrip(":0123456789").lower().endswith(".py")
    return text if in_python else f"{place}: there is a problem, which an admin can see"


def code_without_commands(code_name: str) -> str:
    """Hide a command's name, which is its first word, and so may be a whole `$(...)`."""
    return "command" if code_name.startswith(_COMMAND) else code_name
