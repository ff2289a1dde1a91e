"""Checks for mistakes in the files that the scheduler itself would accept."""

import itertools
import os
import re
import shlex
import shutil
import stat
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence, Set
from datetime import UTC, datetime, timedelta

from actors import After, Command, Once, Schedule, TaskInfo
from actors._run.users import User
from actors._schedules.built_in import is_built_in
from actors._schedules.search import following
from actors._service.paths import sqlite_file
from actors._service.plan import Declaration
from actors._service.problems import Problem
from actors._service.stored import StoredTask
from actors._tasks.command import arguments_of, shell_advice
from actors._tasks.shell_words import BUILT_IN, programs, unquoted
from actors._values import TICK, suggestion

_NOT_SECRET = re.compile(r"PATH|HOME|SHELL|LOGNAME|USER|LANG|LC_\w+|TZ|CRON_TZ|MAILTO|MAILFROM")

MAX_OVERTAKES = 2000
"""Two schedules are taken never to meet if they have overtaken each other this many times."""


def unexpanded(name: str, value: str, others: Collection[str]) -> str | None:
    """Return a warning if the variable's value has a `$NAME`, which nothing will expand.

    Only the names of known variables count, because a password may contain a `$` too.
    """
    for used in re.findall(r"\$\{?(\w+)", value):
        if used in (name, "HOME", "PATH", *others) or used in os.environ:
            return f"${used} in the value of {name} is not expanded: write it out"
    return None


def check_commands(declarations: Iterable[Declaration]) -> Iterator[Problem]:
    """Warn of commands that cannot start, or that the shell would misread."""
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
    """Warn if a SQLite file that other users can read may hold secrets from `env`."""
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
    """Warn of a group that looks like a misspelling. Others are fine without a table."""
    for task in tasks:
        if task.group not in (*groups, "default") and (advice := suggestion(task.group, groups)):
            yield f"the task {task.id!r}: there is no [groups.{task.group}].{advice}"


def check_upstreams(upstreams: Iterable[tuple[Declaration, str]], ids: Set[str]) -> Iterator[str]:
    """Warn of upstream ids that no file declares, which work only if a program adds them."""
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
    """Return the reason why the command cannot start, if one is known."""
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
        # An env_file may set PATH, so with one the program cannot be looked up here.
        elif not (command.env_file or shutil.which(program, path=path)):
            return f"the program {program} is not found on its PATH"
    return None


def _first_program(command: Command, home: str) -> list[str]:
    """Return a list of the shell command's first program, or an empty one if it is uncertain.

    Later programs are not checked, since the first may create them or change the directory.
    """
    text, shell = command.command, os.path.basename(arguments_of(command)[0])
    if not isinstance(text, str) or shell not in ("sh", "dash", "bash"):
        return []
    # The command sets its own PATH, or defines a function.
    if "PATH=" in text or re.search(r"\(\s*\)", text):
        return []
    word = next(iter(programs(text)), "")
    word = re.sub(r"^(~|\$HOME|\$\{HOME\})(?=/)", lambda _: shlex.quote(home), word)
    plain = re.fullmatch(r"[\w./+-]+", word) and word not in BUILT_IN
    return [word] if plain else []


def joins_that_never_fire(tasks: Sequence[TaskInfo]) -> Iterator[str]:
    """Describe each task that comes after two others which are never due at the same time."""
    schedules, now = {task.id: task.schedule for task in tasks}, datetime.now(UTC)
    for task in tasks:
        if isinstance(join := task.schedule, After) and not join.always:
            known = {
                each: times for each in join.ids if (times := _due_times(each, schedules, now))
            }
            for one, other in itertools.combinations(known, 2):
                if _never_meet(known[one], known[other], join.within, now):
                    gap = f"within {join.within} of each other" if join.within else "at one time"
                    yield (
                        f"the task {task.id!r} would never run: {one!r} and {other!r} are never "
                        f"due {gap}. Set within to how far apart their times may be"
                    )
                    break


def _due_times(task_id: str, schedules: Mapping[str, Schedule], now: datetime) -> Schedule | None:
    """Return the schedule that decides the task's due times, if it repeats and is predictable."""
    schedule = schedules.get(task_id)
    while isinstance(schedule, After) and len(schedule.ids) == 1:
        schedule = schedules.get(schedule.ids[0])
    if schedule is None or isinstance(schedule, Once | After) or not is_built_in(schedule):
        return None
    # With `spread=True`, the due times depend on the task's id.
    if getattr(schedule, "spread", None) is True:
        return schedule._anchored(now, task_id)
    # Any other spread only delays a run, and a join matches runs by their due times.
    return schedule._anchored(now, "")


def _never_meet(one: Schedule, other: Schedule, within: timedelta, since: datetime) -> bool:
    for _ in range(MAX_OVERTAKES):
        if (first := following(one, since)) is None:
            return False
        if (nearest := following(other, first - within - TICK)) is None:
            return False
        if nearest <= first + within:
            return False
        since = nearest - within - TICK
    return True
