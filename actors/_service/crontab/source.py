"""A crontab as a source of tasks, each with the keys that make it behave as under cron."""

import contextlib
import functools
import getpass
import os
import re
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import attrs

from actors import Cron
from actors._run.users import User
from actors._service.config.converters import imported
from actors._service.config.table import Table
from actors._service.config.tasks import read_tasks
from actors._service.crontab import syntax
from actors._service.crontab_ids import Line, new_ids
from actors._service.lint import unexpanded
from actors._service.plan import Plan
from actors._service.problems import EMPTY, Problem, is_blank, why_unreadable
from actors._service.reading import Reading
from actors._service.watching import Watched
from actors._values import zone

CONCURRENCY = 100
"""The default concurrency with a crontab. cron has no limit, so long runs must not block others."""

_NOT_HONOURED = {
    "MAILTO": "the address in MAILTO is not used: output and failures go to the alerts of "
    "actors.toml or ACTORS_ALERTS, such as mailto://user:password@example.com",
    "LOGNAME": "LOGNAME is ignored, as it is by cron",
    "RANDOM_DELAY": "RANDOM_DELAY is not honoured: use actors convert, and set spread",
}


@attrs.frozen
class Entry:
    """A line of a crontab that has a schedule and a command."""

    line: int
    keys: dict[str, Any]
    """The keys that its table would have in an actors.toml."""
    comments: tuple[str, ...]
    valid: bool


@attrs.define
class Crontab:
    """A parsed crontab. A bad line becomes a problem, and the other lines are still read."""

    path: Path
    problems: list[Problem] = attrs.Factory(list)
    warnings: list[Problem] = attrs.Factory(list)
    incomplete: bool = False
    """Whether a line could not be read at all, and so may be any stored task's."""
    _has_users: bool = False
    _lacks_a_variable: bool = False
    _entries: list[Entry] = attrs.Factory(list)
    _variables: dict[str, str] = attrs.Factory(dict)
    _comments: list[str] = attrs.Factory(list)

    @classmethod
    def of_file(cls, path: Path) -> "Crontab":
        try:
            # A pipe is refused, because it would be empty at the next reading.
            if not path.exists() or path.is_file():
                return cls.of_bytes(path, path.read_bytes())
            message = "this is not a plain file: save the crontab in one"
        except OSError as error:
            message = why_unreadable(error)
        return cls(path, [Problem(path, message, stops_start=True)], incomplete=True)

    @classmethod
    def of_bytes(cls, path: Path, content: bytes) -> "Crontab":
        if b"\0" in content or is_blank(content):
            not_text = "this file has NUL bytes: save it as text in UTF-8"
            message = EMPTY if is_blank(content) else not_text
            return cls(path, [Problem(path, message)], incomplete=True)
        lines = [line.decode("utf-8-sig", "replace").lstrip() for line in content.splitlines()]
        search_path = dict(filter(None, map(syntax.variable, lines))).get("PATH")
        has_users = syntax.has_user_column(path, syntax.after_time_fields(lines), search_path)
        crontab = cls(path, has_users=has_users)
        for number, line in enumerate(lines, 1):
            try:
                crontab._read(number, line)
            except ValueError as error:
                crontab.problems.append(Problem(path, str(error), number))
                crontab.incomplete = True
                # The entries below must not run without a variable that was meant for them.
                crontab._lacks_a_variable |= syntax.may_be_variable(line)
        return crontab

    @property
    def entries(self) -> dict[str, Entry]:
        """The entries, by the ids that they get in an empty store."""
        ids = new_ids([entry.keys for entry in self._entries])
        return dict(zip(ids, self._entries, strict=True))

    def _read(self, number: int, line: str) -> None:
        if line.startswith("#"):
            self._comments.append(line)
        elif not line:
            self._comments.clear()
        elif "\ufffd" in line:
            raise ValueError("this line is not in UTF-8: save the file with that encoding")
        elif setting := syntax.variable(line):
            self._set(number, *setting)
        else:
            self._add(number, *syntax.entry(line))

    def _set(self, number: int, name: str, value: str) -> None:
        if name == "CRON_TZ" and value:
            zone(value, name)
        if name in ("SHELL", "HOME") and not value.strip():
            raise ValueError(f"{name} is empty")
        if value and name in _NOT_HONOURED:
            self._warn(number, _NOT_HONOURED[name])
        elif warning := unexpanded(name, value, [*self._variables, *_cron_variables(None)]):
            self._warn(number, warning)
        if name != "LOGNAME":
            self._variables[name] = value

    def _add(self, number: int, when: str, text: str) -> None:
        user, text = self._take_user(number, text)
        command, stdin = syntax.command_and_input(text)
        if not (command := command.rstrip(" \t")):
            raise ValueError("there is no command before the %")
        if stdin and re.search(r"\bdate\b[^|;&)`]*\+[^\s]*$", command):
            self._warn(number, r"the % ends the command, as it does under cron: write \% for date")
        keys: dict[str, Any] = {"command": command, "stdin": stdin, "user": user and user.name}
        valid = not self._lacks_a_variable
        try:
            keys |= self._schedule(number, when)
        # The entry is kept, since its command tells which stored task to hold.
        except ValueError as error:
            self.problems.append(Problem(self.path, str(error), number))
            keys, valid = keys | {"cron": when}, False
        variables = _cron_variables(user) | self._variables
        # System users such as nobody have a home that does not exist, and cron runs their jobs.
        homeless = user and "HOME" not in self._variables and not os.path.isdir(user.home)
        keys |= {"cwd": "/" if homeless else variables["HOME"], "env": variables}
        keys |= {"overlap": "allow", "catch_up": "skip", "leave_running": True}
        keys["alert_on_output"] = variables.get("MAILTO") != ""
        given = {key: value for key, value in keys.items() if value}
        self._entries.append(Entry(number, given, tuple(self._comments), valid))
        self._comments.clear()

    def _schedule(self, number: int, when: str) -> dict[str, Any]:
        if when.lower() == "@reboot":
            return {"at_boot": True}
        if (fields := syntax.with_steps_in_range(when)) != when:
            self._warn(number, f"a step ends with its field, so cron runs {when!r} as {fields!r}")
        if Cron(fields, "UTC").next_after(datetime.now(UTC)) is None:
            # 30 February is a common way to switch a job off.
            self._warn(number, f"{when!r} never comes, so this job runs only by run-now")
            return {"on_demand": True}
        return {"cron": fields, "tz": self._variables.get("CRON_TZ")}

    def _take_user(self, number: int, text: str) -> tuple[User | None, str]:
        """Return the user that the line names, if any, and the rest of the line."""
        (first, *rest), search_path = text.split(maxsplit=1), self._variables.get("PATH")
        if self._has_users:
            if not rest:
                raise ValueError("this line needs a user and then a command")
            return User.named(first), rest[0]
        if syntax.begins_with_user(text, search_path):
            raise ValueError(
                f"{first!r} seems to be a user column, but other lines have none: give every line "
                "a user, or none"
            )
        if syntax.may_begin_with_user(text, search_path):
            self._warn(
                number,
                f"{first!r} is taken for a program: if it is a user column, that user must exist, "
                "and the file be in a folder named cron.d",
            )
        return None, text

    def _warn(self, number: int, message: str) -> None:
        self.warnings.append(Problem(self.path, message, number))


def _cron_variables(user: User | None) -> dict[str, str]:
    """Return the environment variables that cron sets for every command."""
    if user is not None:
        return {"SHELL": "/bin/sh", "HOME": user.home, "LOGNAME": user.name}
    variables = {"SHELL": "/bin/sh", "HOME": os.path.expanduser("~")}
    with contextlib.suppress(KeyError, OSError):  # A container's user may have no name.
        variables["LOGNAME"] = getpass.getuser()
    return variables


@attrs.frozen
class CrontabSource:
    path: Path

    def read(self, reading: Reading) -> Plan:
        return plan_of(Crontab.of_file(self.path))

    def watched(self) -> Watched:
        return Watched(files=frozenset([self.path]))


def plan_of(crontab: Crontab) -> Plan:
    """Read each entry as the table that `actors convert` prints, so that both behave alike."""
    problems, warnings = list(crontab.problems), list(crontab.warnings)
    plan = Plan(problems=problems, warnings=warnings, incomplete=crontab.incomplete)
    lines = plan.crontab_lines[crontab.path] = []
    for task_id, entry in crontab.entries.items():
        top = Table(crontab.path, {"tasks": {task_id: entry.keys}})
        if found := read_tasks(top, imported).declarations if entry.valid else []:
            find_line = functools.partial(int, entry.line)
            plan.declarations.append(attrs.evolve(found[0], find_line=find_line))
        else:
            plan.held_ids.add(task_id)
        lines.append(Line(task_id, entry.keys, found[0].spec.schedule if found else None))
        problems.extend(attrs.evolve(each, line=entry.line) for each in top.problems)
    return plan
