"""Reading the variables of a command's `env_file`."""

import io
import os
import re
from pathlib import Path

_SINGLE_QUOTED = re.compile(r"[^=]*=\s*'((?:\\.|[^'\\])*)'", re.DOTALL)


def read_env_file(path: Path) -> dict[str, str]:
    """Its errors name lines and never show them, since they may hold secrets."""
    from dotenv.parser import parse_stream
    from dotenv.variables import parse_variables

    text = path.read_text(encoding="utf-8-sig", errors="surrogateescape")
    if "\0" in text:
        raise ValueError(f"the env_file {path} is not in UTF-8: save it with that encoding")
    if not text.strip():
        raise ValueError(f"the env_file {path} is empty: write a comment in it if that is meant")
    values: dict[str, str] = {}
    for name, value, (source, line), error in parse_stream(io.StringIO(text)):
        # python-dotenv would pass over such a line, and the command would run without its variable.
        if error or (name is not None and value is None):
            line += source.removesuffix(source.lstrip()).count("\n")
            raise ValueError(f"line {line} of the env_file {path} is not of the form NAME=value")
        if name is None or value is None:
            continue
        # python-dotenv would expand ${NAME} and halve backslashes in single quotes too.
        if quoted := _SINGLE_QUOTED.match(source):
            value = _as_written(quoted[1].replace("\\'", "'"))
        else:
            known = os.environ | values
            value = "".join(part.resolve(known) for part in parse_variables(_as_written(value)))
        values[_as_written(name)] = value
    return values


def _as_written(text: str) -> str:
    """So that the command gets the file's own bytes, whatever the locale."""
    return os.fsdecode(text.encode(errors="surrogateescape"))
