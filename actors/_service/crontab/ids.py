"""The ids of a crontab's jobs. A line has no name, so it is known by what it says."""

import hashlib
import itertools
import os
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from actors import Command, Schedule
from actors._service.stored import StoredTask
from actors._tasks.shell_words import programs

Keys = Mapping[str, Any]

# These only prepare for a job's real program, so they do not give the job its id.
_SETUP_COMMANDS = ("cd", "test", "[", ".", "source", "export", "sleep", "umask", "set")
_HASH = re.compile(r"-[0-9a-f]{6}(-\d+)?$")


class Line(NamedTuple):
    id: str  # as in a new store
    keys: Keys
    schedule: Schedule | None  # None if the line has a mistake


def new_ids(jobs: Sequence[Keys]) -> list[str]:
    """An id hashes the command, and more keys where commands are equal."""
    ids = [_id(job) for job in jobs]
    for more in (("cron",), ("cron", "tz", "env")):
        counts = Counter(ids)
        ids = [
            each if counts[each] == 1 else _id(job, *more)
            for each, job in zip(ids, jobs, strict=True)
        ]
    unique: dict[str, None] = {}
    for each in ids:
        unique[_unused(each, unique)] = None
    return list(unique)


def kept_ids(
    lines: Sequence[Line], stored: Sequence[StoredTask], of_others: Collection[str]
) -> dict[str, str]:
    """For each line's id in a new store, the id that it has in this one.

    Without this, a second line with the same command would rename the first, and lift its pause.
    `of_others` are the ids that other files declare.
    """
    free = {task.id: task for task in stored if task.id not in of_others}
    waiting = {line.id: line for line in lines if line.id not in of_others}
    alike = {line.id: [t for t in free.values() if _same_work(line, t)] for line in lines}
    kept: dict[str, str] = {}
    for is_match in _MATCHES:
        for line in list(waiting.values()):
            found = (t for t in alike[line.id] if t.id in free and is_match(line, t))
            if task := next(found, None):
                kept[line.id] = task.id
                del free[task.id], waiting[line.id]
    for each in waiting:
        kept[each] = _unused(each, {*of_others, *kept.values()})
    return kept


def _same_work(line: Line, task: StoredTask) -> bool:
    if task.command is None or _HASH.sub("", task.id) != _HASH.sub("", line.id):
        return False
    keys = ("command", "stdin", "user")
    return bool(_HASH.search(task.id)) and all(
        getattr(task.command, key) == line.keys.get(key) for key in keys
    )


def _same_times(line: Line, task: StoredTask) -> bool:
    return line.schedule == task.schedule


def _unchanged(line: Line, task: StoredTask) -> bool:
    assert isinstance(task.command, Command)
    return _same_times(line, task) and task.command.env == line.keys["env"]


# The surest match comes first. A task that is left over after those is one whose time has changed.
_MATCHES: Sequence[Callable[[Line, StoredTask], bool]] = (
    lambda line, task: not task.retired and _unchanged(line, task),
    lambda line, task: not task.retired and _same_times(line, task),
    lambda line, task: not task.retired and (task.id == line.id or line.schedule is None),
    lambda line, task: not task.retired,
    _same_times,
)


def _unused(wanted: str, taken: Collection[str]) -> str:
    numbered: Iterator[str] = (f"{wanted}-{number}" for number in itertools.count(2))
    return next(each for each in itertools.chain([wanted], numbered) if each not in taken)


def _id(job: Keys, *more: str) -> str:
    names = (os.path.basename(word) for word in programs(job["command"]))
    program = next((name for name in names if name not in _SETUP_COMMANDS), "")
    values = [job.get(key) for key in ("command", "stdin", *more, *{"user"} & job.keys())]
    text = ascii([sorted(each.items()) if isinstance(each, dict) else each for each in values])
    stem = re.sub(r"[^\w.-]", "", program).lstrip("-.")[:40] or "job"
    return f"{stem}-{hashlib.blake2b(text.encode(), digest_size=3).hexdigest()}"
