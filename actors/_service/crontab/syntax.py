"""The lines of a crontab, as Debian's cron reads them."""

import contextlib
import os
import re
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path

from actors._run.users import User
from actors._tasks.shell_words import BUILT_IN

_VARIABLE = re.compile(r"""("[^"=]+"|'[^'=]+'|[^\s=]+)[ \t]*=[ \t]*(.*)""")
_ENTRY = re.compile(r"(@\S+|[\d*?]\S*(?:[ \t]+\S+){4})(?:[ \t]+(.*))?")
_FIELD_SIZES = (60, 24, 31, 12, 7)

_USER_COLUMN = re.compile(r"([A-Za-z_][\w.-]*)[ \t]+([^-\s|&;<>]\S*)")


def variable(line: str) -> tuple[str, str] | None:
    """Return the name and the value if the line sets a variable. Nothing is expanded."""
    found = _VARIABLE.fullmatch(line)
    return found and (_unquoted(found[1]), _unquoted(found[2].rstrip(" \t")))


def may_be_variable(line: str) -> bool:
    return bool(re.match(r"[^\d*?@#].*=", line))


def _unquoted(text: str) -> str:
    quoted = len(text) > 1 and text[0] == text[-1] and text[0] in "'\""
    return text[1:-1] if quoted else text


def entry(line: str) -> tuple[str, str]:
    """Split a line into its time fields or macro, and the rest."""
    if not (found := _ENTRY.fullmatch(line)):
        if line.startswith("export "):
            raise ValueError("a crontab sets a variable as NAME=value, without export")
        raise ValueError(
            "this is neither NAME=value nor a job: five time fields or a macro such as @daily, "
            "and then a command"
        )
    if not found[2]:
        raise ValueError("there is no command after the time fields")
    if re.match(r"[\d*?][-\d*?,/]*\s", found[2]):
        raise ValueError("this has more than the five time fields of a crontab")
    return " ".join(found[1].split()), found[2]


def after_time_fields(lines: Iterable[str]) -> list[str]:
    """Return what follows the time fields on each line that has them."""
    return [found[2] for found in map(_ENTRY.fullmatch, lines) if found and found[2]]


def with_steps_in_range(when: str) -> str:
    """Shorten each step that is longer than its field, which cron accepts and `Cron` does not."""

    def shortened(field: str, size: int) -> str:
        return re.sub(
            r"(?<=/)\d+", lambda step: str(size) if int(step[0]) > size else step[0], field
        )

    return " ".join(map(shortened, when.split(), _FIELD_SIZES))


def command_and_input(text: str) -> tuple[str, str]:
    """Split off the standard input, which begins at the first bare `%`. Later ones end lines."""
    parts = re.fullmatch(r"((?:\\.?|[^\\%])*+)%?(.*)", text)
    assert parts is not None
    # Debian's cron also halves a double backslash, but only in the command.
    command = re.sub(r"\\([\\%])", r"\1", parts[1])
    stdin = re.sub(r"\\?%", lambda found: "\n" if found[0] == "%" else "%", parts[2])
    return command, stdin if not stdin or stdin.endswith("\n") else f"{stdin}\n"


def has_user_column(path: Path, texts: Sequence[str], search_path: str | None) -> bool:
    """Return whether this is a system crontab, whose lines name a user before the command.

    `texts` has what follows the time fields on each line.
    """
    if path == Path("/etc/crontab") or path.parent.name == "cron.d":
        return True
    firsts = [found[1] if (found := _USER_COLUMN.match(text)) else None for text in texts]
    return any(begins_with_user(text, search_path) for text in texts) and all(
        first and (_is_user(first) or not _is_program(first, search_path)) for first in firsts
    )


def begins_with_user(text: str, search_path: str | None) -> bool:
    """Return whether the first word is surely a user. `mail`, for one, is also a program."""
    found = _USER_COLUMN.match(text)
    return bool(found and _is_user(found[1]) and not _is_program(found[1], search_path))


def may_begin_with_user(text: str, search_path: str | None) -> bool:
    """Return whether the first word looks enough like a user to deserve a warning."""
    if not (found := _USER_COLUMN.match(text)):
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
