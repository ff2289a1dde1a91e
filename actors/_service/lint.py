"""Warnings about things in the files that are allowed, but are probably mistakes."""

import os
import re
import shlex
import shutil
import stat
from collections.abc import Collection, Iterable, Iterator, Set

from actors import Command, TaskInfo
from actors._run.users import User
from actors._service.config.file import sqlite_file
from actors._service.declaring import Declaration
from actors._service.problems import Problem
from actors._service.stored import StoredTask
from actors._tasks.command import arguments_of, shell_advice
from actors._tasks.shell_words import BUILT_IN, programs, unquoted
from actors._values import suggestion

_NOT_SECRET = re.compile(r"PATH|HOME|SHELL|LOGNAME|USER|LANG|LC_\w+|TZ|CRON_TZ|MAILTO|MAILFROM")


def unexpanded(name: str, value: str, others: Collection[str]) -> str | None:
    """Warn of a `$NAME` in the value, but only of a known name: a password may have a `$` too."""
    for used in re.findall(r"\$\{?(\w+)", value):
        if used in (name, "HOME", "PATH", *others) or used in os.environ:
            return f"${used} in the value of {name} is not expanded: write it out"
    return None


def check_commands(declarations: Iterable[Declaration]) -> Iterator[Problem]:
    for declaration in declarations:
        for role, command in _commands(declaration):
            if warning := _cannot_start(command) or shell_advice(command):
                yield declaration.problem(f"{role} {declaration.id!r}: {warning}")


def check_pipes(declarations: Iterable[Declaration]) -> Iterator[Problem]:
    for declaration in declarations:
        for role, command in _commands(declaration):
            text = command.command if isinstance(command.command, str) else ""
            has_pipe = re.search(r"(?<![|>])\|(?!\|)", unquoted(text))
            if has_pipe and not re.search("pipefail|PIPESTATUS", f"{command.shell} {text}"):
                yield declaration.problem(
                    f"{role} {declaration.id!r}: only the last program of a pipe can fail the run: "
                    'use shell = "bash -o pipefail", or begin with `set -o pipefail;` under bash'
                )


def check_edits(stored: Iterable[StoredTask], ids: Set[str]) -> Iterator[str]:
    for task in stored:
        if task.edited and task.id in ids:
            yield (
                f"the task {task.id!r} is edited, so it does not run as its file says: it has "
                f"another {', '.join(task.edited)}. `actors reset` undoes that"
            )


def check_store(store: object, declarations: Iterable[Declaration]) -> Iterator[Problem]:
    file = sqlite_file(store)
    try:
        if file is None or not file.stat().st_mode & stat.S_IROTH:
            return
    except OSError:
        return
    commands = (command for each in declarations for _, command in _commands(each))
    names = (name for command in commands for name in command.env or ())
    if name := next((name for name in names if not _NOT_SECRET.fullmatch(name)), None):
        yield Problem(
            file,
            f"other users can read this file, which holds the values of env, such as {name}: "
            f"chmod o-r {file.name}*, or keep secrets in an env_file, which is never stored",
        )


def check_groups(tasks: Iterable[TaskInfo], groups: Collection[str]) -> Iterator[str]:
    """A group needs no table, so warn only of a name that looks like a misspelling of one."""
    for task in tasks:
        if task.group not in (*groups, "default") and (advice := suggestion(task.group, groups)):
            yield f"the task {task.id!r}: there is no [groups.{task.group}].{advice}"


def check_upstreams(upstreams: Iterable[tuple[Declaration, str]], ids: Set[str]) -> Iterator[str]:
    """An id that no file declares is right only if a program has added it to the store."""
    for declaration, task_id in upstreams:
        message = (
            f"the task {declaration.id!r}: it comes after {task_id!r}, which no file declares, "
            f"so the store must have it.{suggestion(task_id, ids - {declaration.id})}"
        )
        yield str(declaration.problem(message))


def _commands(declaration: Declaration) -> Iterator[tuple[str, Command]]:
    if isinstance(declaration.spec.task, Command):
        yield "the task", declaration.spec.task
    if isinstance(alert := declaration.spec.options.get("on_give_up"), Command):
        yield "the on_give_up of", alert


def _cannot_start(command: Command) -> str | None:
    try:
        if command.user and (user := User.named(command.user)).is_other and os.geteuid() != 0:
            return user.refusal
    except ValueError as error:
        return str(error)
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
        elif not (command.env_file or shutil.which(program, path=path)):  # the file may set PATH
            return f"the program {program} is not found on its PATH"
    return None


def _first_program(command: Command, home: str) -> list[str]:
    """The program that a shell command begins with, if that is certain.

    Later programs are not checked, since the first may create them or change the directory.
    """
    text, shell = command.command, os.path.basename(arguments_of(command)[0])
    if not isinstance(text, str) or shell not in ("sh", "dash", "bash"):
        return []
    if "PATH=" in text or re.search(r"\(\s*\)", text):  # it finds or defines programs itself
        return []
    word = next(iter(programs(text)), "")
    word = re.sub(r"^(~|\$HOME|\$\{HOME\})(?=/)", lambda _: shlex.quote(home), word)
    plain = re.fullmatch(r"[\w./+-]+", word) and word not in BUILT_IN
    return [word] if plain else []
