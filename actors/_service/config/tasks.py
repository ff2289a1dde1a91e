"""The tables `[tasks.ID]` and `[defaults]`."""

import functools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import attrs

from actors import Command, TaskSpec
from actors._formats import schedules
from actors._formats.keys import Convert, as_is, inline, meant_by, text
from actors._formats.options import OPTION_KEYS, option_value
from actors._service.config.calendars import named_calendars, read_calendars
from actors._service.config.file import TOP_KEYS
from actors._service.config.table import Table
from actors._service.lint import unexpanded
from actors._service.paths import path_from
from actors._service.plan import Declaration, Plan
from actors._service.problems import Problem
from actors._service.reading import StillImporting

CODE_KEYS = ("command", "task")
# A task sets one of these to `false` to turn its default off.
OPTIONAL_COMMAND_KEYS = ("shell", "env_file", "stdin", "user")
COMMAND_KEYS = (
    *("cwd", "env", "ok_codes", "alert_on_output", "leave_running"),
    *OPTIONAL_COMMAND_KEYS,
)


def read_tasks(top: Table, imported: Convert) -> Plan:
    """Return a plan of the tasks that have no mistake, without importing their code.

    Mistakes are noted in `top`. The plan's own problems are the tasks that wait for an import.
    """
    base = top.path.parent
    calendars = functools.partial(named_calendars, read_calendars(top, imported))
    shared: dict[str, Convert] = {
        **schedules.MODIFIERS,
        **dict.fromkeys(("excluding", "only"), calendars),
        **{key: functools.partial(read_option, base, imported, key) for key in OPTION_KEYS},
        **{key: functools.partial(_command_key, base, key) for key in COMMAND_KEYS},
    }
    own = shared | dict.fromkeys((*CODE_KEYS, *schedules.KINDS), as_is)
    tables, known = list(top.tables("tasks")), len(top.problems)
    try:
        defaults = (shared_table := top.table("defaults")).read(shared)
    except StillImporting as error:
        problems = [Problem(top.path, f"defaults: {error}", pending=True)]
        ids = {each.name for each in tables}
        return Plan(problems=problems, held_ids=ids, incomplete=bool(top.problems))
    # A task must not run without a default that was meant for it, such as its zone or its user.
    lacks_defaults = len(top.problems) > known or any(
        meant_by(key, [*TOP_KEYS, *shared]) in ("defaults", *shared)
        for key in top.content.keys() - TOP_KEYS
    )
    # A mistake outside the tasks' tables may hide one of them, as [task.backup] does.
    plan = Plan(warnings=_unexpanded(shared_table, {}), incomplete=bool(top.problems))
    for table in tables:
        plan.warnings.extend(_unexpanded(table, defaults.get("env", {})))
        try:
            if (spec := _task(table, own, defaults)) is not None and not lacks_defaults:
                plan.declarations.append(Declaration(table.name, spec, top.path))
            else:
                plan.held_ids.add(table.name)
        except StillImporting as error:
            message = f"the task {table.name!r}: {error}"
            plan.problems.append(Problem(top.path, message, pending=True))
            plan.held_ids.add(table.name)
    return plan


def _unexpanded(table: Table, inherited: Mapping[str, str]) -> list[Problem]:
    if not isinstance(env := table.content.get("env"), dict):
        return []
    found = (unexpanded(name, str(value), [*env, *inherited]) for name, value in env.items())
    return [table.problem(warning, "env") for warning in found if warning]


def _task(
    table: Table, converters: dict[str, Convert], defaults: dict[str, Any]
) -> TaskSpec | None:
    """Return the task that the table describes, or note its mistakes and return `None`."""
    known = len(table.problems)
    own = table.read(converters)
    # An unknown key may be a required one that is misspelt, so do not report that as missing too.
    complete = table.content.keys() <= converters.keys()
    code_key = table.one_of(CODE_KEYS, required=complete)
    kind = table.one_of(schedules.exclusive_kinds(own), required=complete and code_key == "command")
    if len(table.problems) == known:
        _refuse_unused(table, code_key, kind)
    keys = defaults | own | {"env": defaults.get("env", {}) | own.get("env", {})}
    if isinstance(keys.get("command"), list) and "shell" not in own:
        # A list of arguments needs no shell, so the default does not apply.
        keys.pop("shell", None)
    if isinstance(alert := keys.get("on_give_up"), Command):
        env = defaults.get("env", {}) | dict(alert.env or {})
        user = alert.user or defaults.get("user")
        keys["on_give_up"] = attrs.evolve(alert, env=env or alert.env, user=user)
    # Allow overlap, or the run for this start would be skipped behind one that a crash cut off.
    if kind in ("at_start", "at_boot"):
        keys.setdefault("overlap", "allow")
    code = schedule = None
    if code_key is not None:
        with table.checking(code_key):
            code = _code(table.path.parent, keys)
    if kind is not None:
        with table.checking(kind):
            schedule = schedules.make_schedule(kind, keys)
    if schedule is not None and kind != "on_mail" and "on_mail" in keys:
        with table.checking("on_mail"):
            schedule |= schedules.make_schedule("on_mail", keys)
    if code is not None and len(table.problems) == known:
        with table.checking():
            options = {key: keys[key] for key in OPTION_KEYS if key in keys}
            return TaskSpec(code, schedule, id=table.name, **options)
    return None


def _refuse_unused(table: Table, code_key: str | None, kind: str | None) -> None:
    for key in schedules.unused_modifiers(kind, table.content):
        table.complain(f"this has no effect with {kind or 'the schedule of the class'}", key)
    for key in COMMAND_KEYS:
        if key in table.content and code_key == "task":
            table.complain("this has an effect only with command", key)
    if "on_mail" in table.content and code_key == "command":
        table.complain("a command takes no mail: this needs a Python task", "on_mail")


def _code(base: Path, keys: Mapping[str, Any]) -> Command | str:
    if "command" in keys:
        given = {key: keys[key] for key in COMMAND_KEYS if keys.get(key) not in (None, {})}
        return Command(keys["command"], given.pop("cwd", base), **given)
    TaskSpec(name := text(keys["task"]))  # This raises if the name is malformed.
    return name


def _command_key(base: Path, key: str, value: Any) -> Any:
    if value is False and key in OPTIONAL_COMMAND_KEYS:
        return None
    if key == "env":
        return _environment(value)
    if key in ("cwd", "env_file"):
        return path_from(base, text(value))
    Command("any", **{key: value})  # This raises if the value is bad.
    return value


def read_option(base: Path, imported: Convert, key: str, value: Any) -> Any:
    """Convert and check one option. Unlike over HTTP, `on_give_up` may name code here."""
    if isinstance(value, dict) and key == "on_give_up":
        value = _alert(base, value)
    elif isinstance(value, str) and key == "on_give_up" and ":" not in value:
        raise ValueError(f'write {{ command = "{value}" }}, or an import name like "module:name"')
    return option_value(imported, key, value)


def _alert(base: Path, table: Mapping[str, Any]) -> Command | str:
    keys = inline(table, (*CODE_KEYS, *COMMAND_KEYS))
    if ("command" in keys) == ("task" in keys):
        raise ValueError("it needs either command or task")
    keys |= {key: _command_key(base, key, keys[key]) for key in COMMAND_KEYS if key in keys}
    return _code(base, keys)


def _environment(value: object) -> dict[str, str]:
    if not isinstance(value, dict):
        raise TypeError('this must be a table, such as { NAME = "value" }')
    variables = {name: str(each) if type(each) is int else each for name, each in value.items()}
    Command("any", env=variables)  # This raises if a name or a value is bad.
    return variables
