"""The ids of a crontab's tasks. A line has no name, so it is recognised by its content."""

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

# These commands only prepare for a line's real program, so no task is named after them.
_SETUP_COMMANDS = ("cd", "test", "[", ".", "source", "export", "sleep", "umask", "set")
_HASH = re.compile(r"-[0-9a-f]{6}(-\d+)?$")


class Line(NamedTuple):
    """What is needed to match a line of a crontab with a stored task."""

    id: str  # The id that the line would get in an empty store.
    keys: Keys
    schedule: Schedule | None  # The schedule is `None` if the line has a mistake.


def new_ids(entries: Sequence[Keys]) -> list[str]:
    """Return an id for each entry: a hash of its command, and of more keys if that is shared."""
    ids = [_id(entry) for entry in entries]
    for more in (("cron",), ("cron", "tz", "env")):
        counts = Counter(ids)
        ids = [
            each if counts[each] == 1 else _id(entry, *more)
            for each, entry in zip(ids, entries, strict=True)
        ]
    unique: dict[str, None] = {}
    for each in ids:
        unique[_unused(each, unique)] = None
    return list(unique)


def kept_ids(
    lines: Sequence[Line], stored: Sequence[StoredTask], taken_ids: Collection[str]
) -> dict[str, str]:
    """Map each line's id in an empty store to the id that its task has in this store.

    Without this, adding a second line with the same command would rename the first, and so lift its
    pause. `taken_ids` are the ids that other files declare.
    """
    free = {task.id: task for task in stored if task.id not in taken_ids}
    waiting = {line.id: line for line in lines if line.id not in taken_ids}
    alike = {line.id: [t for t in free.values() if _same_work(line, t)] for line in lines}
    kept: dict[str, str] = {}
    for is_match in _MATCHES:
        for line in list(waiting.values()):
            found = (t for t in alike[line.id] if t.id in free and is_match(line, t))
            if task := next(found, None):
                kept[line.id] = task.id
                del free[task.id], waiting[line.id]
    for each in waiting:
        kept[each] = _unused(each, {*taken_ids, *kept.values()})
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


# The surest match comes first. The fourth pairs a line whose time has changed with its old task,
# and the last brings a retired task back.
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


def _id(entry: Keys, *more: str) -> str:
    names = (os.path.basename(word) for word in programs(entry["command"]))
    program = next((name for name in names if name not in _SETUP_COMMANDS), "")
    values = [entry.get(key) for key in ("command", "stdin", *more, *{"user"} & entry.keys())]
    text = ascii([sorted(each.items()) if isinstance(each, dict) else each for each in values])
    stem = re.sub(r"[^\w.-]", "", program).lstrip("-.")[:40] or "job"
    return f"{stem}-{hashlib.blake2b(text.encode(), digest_size=3).hexdigest()}"
