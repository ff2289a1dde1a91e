"""What is allowed in the files, but hardly meant. Each is a warning, and stops nothing."""

import os
import re
import shlex
import shutil
import stat
from collections.abc import Collection, Iterable, Iterator, Set

from actors import Command, TaskInfo
from actors._service.config.file import sqlite_file
from actors._service.declaring import Entry
from actors._service.problems import Problem
from actors._tasks.command import arguments_of, shell_advice
from actors._tasks.shell_words import BUILT_IN, programs
from actors._values import suggestion

_NO_SECRET = re.compile(r"PATH|HOME|SHELL|LOGNAME|USER|LANG|LC_\w+|TZ|CRON_TZ|MAILTO|MAILFROM")


def unexpanded(name: str, value: str, others: Collection[str]) -> str | None:
    """Only a known name counts, since a password may have a dollar sign too."""
    for used in re.findall(r"\$\{?(\w+)", value):
        if used in (name, "HOME", "PATH", *others) or used in os.environ:
            return f"${used} in the value of {name} is not expanded: write it out"
    return None


def of_commands(entries: Iterable[Entry]) -> Iterator[Problem]:
    for entry in entries:
        for role, command in _commands(entry):
            if doubt := _cannot_start(command) or shell_advice(command):
                yield entry.problem(f"{role} {entry.id!r}: {doubt}")


def of_store(store: object, entries: Iterable[Entry]) -> Iterator[Problem]:
    file = sqlite_file(store)
    try:
        if file is None or not file.stat().st_mode & stat.S_IROTH:
            return
    except OSError:
        return
    names = (name for entry in entries for _, each in _commands(entry) for name in each.env or ())
    if name := next((name for name in names if not _NO_SECRET.fullmatch(name)), None):
        yield Problem(
            file,
            f"other users can read this file, which holds the values of env, such as {name}: "
            f"chmod o-r {file.name}*, or keep secrets in an env_file, which is never stored",
        )


def of_groups(tasks: Iterable[TaskInfo], groups: Collection[str]) -> Iterator[str]:
    """A group needs no table, so only a name that is close to one that has is suspect."""
    for task in tasks:
        if task.group not in (*groups, "default") and (advice := suggestion(task.group, groups)):
            yield f"the task {task.id!r}: there is no [groups.{task.group}].{advice}"


def of_upstreams(upstreams: Iterable[tuple[Entry, str]], ids: Set[str]) -> Iterator[str]:
    """An id that no file declares is right only if a program has added it to the store."""
    for entry, task_id in upstreams:
        message = (
            f"the task {entry.id!r}: it comes after {task_id!r}, which no file declares, "
            f"so the store must have it.{suggestion(task_id, ids - {entry.id})}"
        )
        yield str(entry.problem(message))


def _commands(entry: Entry) -> Iterator[tuple[str, Command]]:
    if isinstance(entry.spec.task, Command):
        yield "the task", entry.spec.task
    if isinstance(alert := entry.spec.options.get("on_give_up"), Command):
        yield "the on_give_up of", alert


def _cannot_start(command: Command) -> str | None:
    cwd, env = command.cwd or ".", os.environ | dict(command.env or {})
    if not os.path.isdir(cwd):
        return f"its cwd {cwd} is not a folder that exists"
    if command.env_file and not os.path.exists(os.path.join(cwd, command.env_file)):
        return f"its env_file {command.env_file} does not exist"
    path = os.pathsep.join(os.path.join(cwd, folder) for folder in os.get_exec_path(env))
    for program in (arguments_of(command)[0], *_first_program(command, env.get("HOME", "~"))):
        if "/" in program:
            if not shutil.which(file := os.path.join(cwd, program)):
                fault = "is not executable" if os.path.exists(file) else "is not found"
                return f"the program {program} {fault}"
        elif not (command.env_file or shutil.which(program, path=path)):  # which may set PATH
            return f"the program {program} is not found on its PATH"
    return None


def _first_program(command: Command, home: str) -> list[str]:
    """Of a text, if it is plain which that is. What comes later may depend on what it does."""
    text, shell = command.command, os.path.basename(arguments_of(command)[0])
    if not isinstance(text, str) or shell not in ("sh", "dash", "bash"):
        return []
    if "PATH=" in text or re.search(r"\(\s*\)", text):  # it finds or defines programs itself
        return []
    word = next(iter(programs(text)), "")
    word = re.sub(r"^(~|\$HOME|\$\{HOME\})(?=/)", lambda _: shlex.quote(home), word)
    plain = re.fullmatch(r"[\w./+-]+", word) and word not in BUILT_IN
    return [word] if plain else []
