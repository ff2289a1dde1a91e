"""A crontab's jobs, each with the keys that make a task behave as it does under cron."""

import contextlib
import getpass
import os
import re
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import attrs

from actors import Cron
from actors._run.users import User
from actors._service.crontab import syntax, users
from actors._service.crontab.ids import new_ids
from actors._service.lint import unexpanded
from actors._service.problems import EMPTY, Problem, is_blank, why_unreadable
from actors._values import zone

CONCURRENCY = 100
"""cron has no limit, and a few long jobs must not hold up the rest."""

_NOT_HONOURED = {
    "MAILTO": "the address in MAILTO is not used: output and failures go to the alerts of "
    "actors.toml or ACTORS_ALERTS, such as mailto://user:password@example.com",
    "LOGNAME": "LOGNAME is ignored, as it is by cron",
    "RANDOM_DELAY": "RANDOM_DELAY is not honoured: use actors convert, and set spread",
}


@attrs.frozen
class Job:
    line: int
    keys: dict[str, Any]
    """The keys that its table would have in an actors.toml."""
    comments: tuple[str, ...]
    valid: bool


@attrs.define
class Crontab:
    path: Path
    problems: list[Problem] = attrs.Factory(list)
    warnings: list[Problem] = attrs.Factory(list)
    incomplete: bool = False
    """Whether a mistake may hide a job, whose command is then not known."""
    _has_users: bool = False
    _lacks_a_variable: bool = False
    _jobs: list[Job] = attrs.Factory(list)
    _variables: dict[str, str] = attrs.Factory(dict)
    _comments: list[str] = attrs.Factory(list)

    @classmethod
    def of_file(cls, path: Path) -> "Crontab":
        try:
            if not path.exists() or path.is_file():  # a pipe would be empty at the next reading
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
        has_users = users.has_user_column(path, syntax.after_time_fields(lines), search_path)
        crontab = cls(path, has_users=has_users)
        for number, line in enumerate(lines, 1):
            try:
                crontab._read(number, line)
            except ValueError as error:
                crontab.problems.append(Problem(path, str(error), number))
                crontab.incomplete = True
                # The jobs below must not run without a variable that was meant for them.
                crontab._lacks_a_variable |= syntax.may_be_variable(line)
        return crontab

    @property
    def jobs(self) -> dict[str, Job]:
        """The jobs, by the ids that they get in a new store."""
        return dict(zip(new_ids([job.keys for job in self._jobs]), self._jobs, strict=True))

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
            self._add(number, *syntax.job(line))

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
        except ValueError as error:  # The command still tells which job has the mistake.
            self.problems.append(Problem(self.path, str(error), number))
            keys, valid = keys | {"cron": when}, False
        variables = _cron_variables(user) | self._variables
        # System users such as nobody have a home that does not exist, and cron runs their jobs.
        homeless = user and "HOME" not in self._variables and not os.path.isdir(user.home)
        keys |= {"cwd": "/" if homeless else variables["HOME"], "env": variables}
        keys |= {"overlap": "allow", "catch_up": "skip", "leave_running": True}
        keys["alert_on_output"] = variables.get("MAILTO") != ""
        given = {key: value for key, value in keys.items() if value}
        self._jobs.append(Job(number, given, tuple(self._comments), valid))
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
        """The user that the line names, if any, and the rest of the line."""
        (first, *rest), search_path = text.split(maxsplit=1), self._variables.get("PATH")
        if self._has_users:
            if not rest:
                raise ValueError("this line needs a user and then a command")
            return User.named(first), rest[0]
        if users.begins_with_user(text, search_path):
            raise ValueError(
                f"{first!r} seems to be a user column, but other lines have none: give every line "
                "a user, or none"
            )
        if users.may_begin_with_user(text, search_path):
            self._warn(
                number,
                f"{first!r} is taken for a program: if it is a user column, that user must exist, "
                "and the file be in a folder named cron.d",
            )
        return None, text

    def _warn(self, number: int, message: str) -> None:
        self.warnings.append(Problem(self.path, message, number))


def _cron_variables(user: User | None) -> dict[str, str]:
    if user is not None:
        return {"SHELL": "/bin/sh", "HOME": user.home, "LOGNAME": user.name}
    variables = {"SHELL": "/bin/sh", "HOME": os.path.expanduser("~")}
    with contextlib.suppress(KeyError, OSError):  # a container's user may have no name
        variables["LOGNAME"] = getpass.getuser()
    return variables
