"""A crontab's jobs, each with the keys that make a task behave as it does under cron."""

import contextlib
import getpass
import hashlib
import os
import re
import shlex
import shutil
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import attrs

from actors import Cron
from actors._service.crontab import syntax
from actors._service.lint import unexpanded
from actors._service.problems import Problem, why_unreadable
from actors._tasks.shell_words import programs
from actors._values import zone

CONCURRENCY = 100
"""cron has no limit, and a few long jobs must not hold up the rest."""

_NOT_HONOURED = {
    "MAILTO": "MAILTO is not honoured: to hear of failures, set alerts in actors.toml or "
    "ACTORS_ALERTS, such as mailto://user:password@example.com",
    "LOGNAME": "LOGNAME is ignored, as it is by cron",
    "RANDOM_DELAY": "RANDOM_DELAY is not honoured: use actors convert, and set spread",
}

# These only prepare for a job's real program, so they do not give the job its id.
_SETUP_COMMANDS = ("cd", "test", "[", ".", "source", "export", "sleep", "umask", "set")


@attrs.frozen
class Job:
    line: int
    keys: dict[str, Any]
    """The keys that its table would have in an actors.toml."""
    comments: tuple[str, ...]


@attrs.define
class Crontab:
    path: Path
    problems: list[Problem] = attrs.Factory(list)
    warnings: list[Problem] = attrs.Factory(list)
    _jobs: list[Job] = attrs.Factory(list)
    _variables: dict[str, str] = attrs.Factory(lambda: _cron_variables())
    _comments: list[str] = attrs.Factory(list)

    @classmethod
    def of_file(cls, path: Path) -> "Crontab":
        try:
            if path.exists() and not path.is_file():  # a pipe would be empty at the next reading
                return cls(
                    path, [Problem(path, "this is not a plain file: save the crontab in one")]
                )
            return cls.of_bytes(path, path.read_bytes())
        except OSError as error:
            return cls(path, [Problem(path, why_unreadable(error))])

    @classmethod
    def of_bytes(cls, path: Path, content: bytes) -> "Crontab":
        if b"\0" in content:
            return cls(path, [Problem(path, "this file has NUL bytes: save it as text in UTF-8")])
        crontab = cls(path)
        for number, line in enumerate(content.splitlines(), 1):
            try:
                crontab._read(number, line)
            except ValueError as error:
                crontab.problems.append(Problem(path, str(error), number))
        return crontab

    @property
    def jobs(self) -> dict[str, Job]:
        """The jobs by id. An id hashes the command, and more keys where commands are equal."""
        ids = [_id(job, "command", "stdin") for job in self._jobs]
        for keys in (("command", "stdin", "cron"), ("command", "stdin", "cron", "tz", "env")):
            counts = Counter(ids)
            ids = [
                each if counts[each] == 1 else _id(job, *keys)
                for each, job in zip(ids, self._jobs, strict=True)
            ]
        jobs, seen = {}, Counter[str]()
        for each, job in zip(ids, self._jobs, strict=True):
            seen[each] += 1
            jobs[each if seen[each] == 1 else f"{each}-{seen[each]}"] = job
        return jobs

    def _read(self, number: int, raw: bytes) -> None:
        line = raw.decode("utf-8-sig", "replace").lstrip()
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
        elif warning := unexpanded(name, value, self._variables):
            self._warn(number, warning)
        if name != "LOGNAME":
            self._variables[name] = value

    def _add(self, number: int, when: str, text: str) -> None:
        variables = self._variables
        self._refuse_user(text)
        command, stdin = syntax.command_and_input(text)
        if not (command := command.rstrip(" \t")):
            raise ValueError("there is no command before the %")
        keys: dict[str, Any] = {"command": command, "stdin": stdin}
        if when.lower() == "@reboot":
            keys["at_start"] = True
        elif Cron(when, "UTC").next_after(datetime.now(UTC)) is None:
            # 30 February is a common way to switch a job off.
            self._warn(number, f"{when!r} never comes, so this job runs only by run-now")
            keys["on_demand"] = True
        else:
            keys |= {"cron": when, "tz": variables.get("CRON_TZ")}
        keys |= {"shell": shlex.quote(variables["SHELL"]), "cwd": variables["HOME"]}
        keys |= {"env": dict(variables), "overlap": "allow", "catch_up": "skip"}
        if stdin and re.search(r"\bdate\b[^|;&)`]*\+[^\s]*$", command):
            self._warn(number, r"the % ends the command, as it does under cron: write \% for date")
        if re.search(r"(?<![&\\])&$", command):
            self._warn(number, "what & leaves running is ended with the command: leave out the &")
        given = {key: value for key, value in keys.items() if value}
        self._jobs.append(Job(number, given, tuple(self._comments)))
        self._comments.clear()

    def _refuse_user(self, text: str) -> None:
        first, *rest = text.split()
        of_system = self.path == Path("/etc/crontab") or self.path.parent.name == "cron.d"
        # Such names as mail and backup are both users and programs.
        if of_system or (
            rest
            and not rest[0].startswith("-")
            and os.path.expanduser(f"~{first}") != f"~{first}"
            and "/" not in first
            and not shutil.which(first, path=self._variables.get("PATH"))
        ):
            raise ValueError(
                f"{first!r} is the user column of a system crontab, but every job runs as the "
                "service's user: take the column out, and run one service for each user"
            )

    def _warn(self, number: int, message: str) -> None:
        self.warnings.append(Problem(self.path, message, number))


def _cron_variables() -> dict[str, str]:
    variables = {"SHELL": "/bin/sh", "HOME": os.path.expanduser("~")}
    with contextlib.suppress(KeyError, OSError):  # a container's user may have no name
        variables["LOGNAME"] = getpass.getuser()
    return variables


def _id(job: Job, *keys: str) -> str:
    names = (os.path.basename(word) for word in programs(job.keys["command"]))
    program = next((name for name in names if name not in _SETUP_COMMANDS), "")
    values = [job.keys.get(key) for key in keys]
    text = ascii([sorted(each.items()) if isinstance(each, dict) else each for each in values])
    stem = re.sub(r"[^\w.-]", "", program).lstrip("-.")[:40] or "job"
    return f"{stem}-{hashlib.blake2b(text.encode(), digest_size=3).hexdigest()}"
