"""The lines of a crontab, as Debian's cron reads them."""

import re
from collections.abc import Iterable

_VARIABLE = re.compile(r"""("[^"=]+"|'[^'=]+'|[^\s=]+)[ \t]*=[ \t]*(.*)""")
_JOB = re.compile(r"(@\S+|[\d*?]\S*(?:[ \t]+\S+){4})(?:[ \t]+(.*))?")
_FIELD_SIZES = (60, 24, 31, 12, 7)


def variable(line: str) -> tuple[str, str] | None:
    """The name and the value, if the line sets one. Nothing in them is expanded."""
    found = _VARIABLE.fullmatch(line)
    return found and (_unquoted(found[1]), _unquoted(found[2].rstrip(" \t")))


def may_be_variable(line: str) -> bool:
    return bool(re.match(r"[^\d*?@#].*=", line))


def _unquoted(text: str) -> str:
    quoted = len(text) > 1 and text[0] == text[-1] and text[0] in "'\""
    return text[1:-1] if quoted else text


def job(line: str) -> tuple[str, str]:
    """The time fields or the macro, and the rest."""
    if not (found := _JOB.fullmatch(line)):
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
    """The rest of each line that is a job."""
    return [found[2] for found in map(_JOB.fullmatch, lines) if found and found[2]]


def with_steps_in_range(when: str) -> str:
    """cron takes a step of any length. One that passes the field's end leaves the first value."""

    def shortened(field: str, size: int) -> str:
        return re.sub(
            r"(?<=/)\d+", lambda step: str(size) if int(step[0]) > size else step[0], field
        )

    return " ".join(map(shortened, when.split(), _FIELD_SIZES))


def command_and_input(text: str) -> tuple[str, str]:
    """The first bare `%` begins the standard input, and each further one is a line break."""
    parts = re.fullmatch(r"((?:\\.?|[^\\%])*+)%?(.*)", text)
    assert parts is not None
    # Debian's cron also halves a double backslash, but only in the command.
    command = re.sub(r"\\([\\%])", r"\1", parts[1])
    stdin = re.sub(r"\\?%", lambda found: "\n" if found[0] == "%" else "%", parts[2])
    return command, stdin if not stdin or stdin.endswith("\n") else f"{stdin}\n"
