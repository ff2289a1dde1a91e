"""What those who may only look are not shown: the text of a command, which may hold a password."""

from typing import Any

import attrs

from actors._model.reports import TaskInfo
from actors._tasks.code import Code

_COMMAND = "command:"


def without_commands(info: TaskInfo, code: Code | None = None) -> TaskInfo:
    """A command keeps its description only if `code` shows that this is not made from its text."""
    description = info.description
    if description and info.task.startswith(_COMMAND):
        is_summary = code is None or (code.summary or "").startswith(description)
        # An edited one may have the text too, since the form starts from the old description.
        description = None if is_summary or "description" in info.edited else description
    alert = info.on_give_up and code_without_commands(info.on_give_up)
    return attrs.evolve(
        info, task=code_without_commands(info.task), on_give_up=alert, description=description
    )


def declared_without_commands(values: dict[str, Any], code: Code) -> dict[str, Any]:
    hidden: dict[str, Any] = {"description": None} if code.is_command else {}
    if alert := values.get("on_give_up"):
        hidden["on_give_up"] = code_without_commands(alert)
    return {name: hidden.get(name, value) for name, value in values.items()}


def problem_without_commands(text: str) -> str:
    """The message about a crontab or a config file may quote any part of it."""
    place = text.partition(": ")[0]
    in_python = place.rstrip(":0123456789").lower().endswith(".py")
    return text if in_python else f"{place}: there is a problem, which an admin can see"


def code_without_commands(code_name: str) -> str:
    """A command is named for its first word, which may be a whole substitution."""
    return "command" if code_name.startswith(_COMMAND) else code_name
