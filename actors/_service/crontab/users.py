"""Telling a system crontab, whose lines name a user before the command, from a user's own."""

import contextlib
import os
import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from actors._run.users import User
from actors._tasks.shell_words import BUILT_IN

_COLUMN = re.compile(r"([A-Za-z_][\w.-]*)[ \t]+([^-\s|&;<>]\S*)")


def has_user_column(path: Path, texts: Sequence[str], search_path: str | None) -> bool:
    """`texts` has what follows the time fields on each line."""
    if path == Path("/etc/crontab") or path.parent.name == "cron.d":
        return True
    firsts = [found[1] if (found := _COLUMN.match(text)) else None for text in texts]
    return any(begins_with_user(text, search_path) for text in texts) and all(
        first and (_is_user(first) or not _is_program(first, search_path)) for first in firsts
    )


def begins_with_user(text: str, search_path: str | None) -> bool:
    """Such names as mail and backup are both users and programs, and so prove nothing."""
    found = _COLUMN.match(text)
    return bool(found and _is_user(found[1]) and not _is_program(found[1], search_path))


def may_begin_with_user(text: str, search_path: str | None) -> bool:
    if not (found := _COLUMN.match(text)):
        return False
    first, second = found.groups()
    if not _is_program(first, search_path):
        return "/" in second or _is_program(second, search_path)
    return _is_user(first) and _is_program(second, search_path)


def _is_user(name: str) -> bool:
    with contextlib.suppress(ValueError):
        return bool(User.named(name))
    return False


def _is_program(word: str, search_path: str | None) -> bool:
    return word in BUILT_IN or bool(shutil.which(os.path.expanduser(word), path=search_path))
