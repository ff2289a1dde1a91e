"""What those who may only look are not shown: the text of a command, which may hold a password."""

import attrs

from actors import TaskInfo

_COMMAND = "command:"


def without_commands(info: TaskInfo) -> TaskInfo:
    """A command keeps its description only if that is not made from its text."""
    description, declared = info.description, dict(info.declared)
    if info.task.startswith(_COMMAND):
        is_summary = info.command is None or info.command.startswith(description or "")
        # An edited one may have the text too, since the form starts from the old description.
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
    """The message about a crontab or a config file may quote any part of it."""
    place = text.partition(": ")[0]
    in_python = place.rstrip(":0123456789").lower().endswith(".py")
    return text if in_python else f"{place}: there is a problem, which an admin can see"


def code_without_commands(code_name: str) -> str:
    """A command is named for its first word, which may be a whole substitution."""
    return "command" if code_name.startswith(_COMMAND) else code_name
