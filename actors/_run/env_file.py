"""Reading the variables of a command's `env_file`."""

import io
import os
from pathlib import Path


def read_env_file(path: Path) -> dict[str, str]:
    """Its errors name lines and never show them, since they may hold secrets."""
    from dotenv import dotenv_values
    from dotenv.parser import parse_stream

    text = path.read_text(encoding="utf-8-sig", errors="surrogateescape")
    if "\0" in text:
        raise ValueError(f"the env_file {path} is not in UTF-8: save it with that encoding")
    # python-dotenv would pass over such a line, and the command would run without its variable.
    for binding in parse_stream(io.StringIO(text)):
        if binding.error or (binding.key is not None and binding.value is None):
            source, line = binding.original
            line += source.removesuffix(source.lstrip()).count("\n")
            raise ValueError(f"line {line} of the env_file {path} is not of the form NAME=value")
    values = dotenv_values(stream=io.StringIO(text))
    return {_as_written(name): _as_written(value or "") for name, value in values.items()}


def _as_written(text: str) -> str:
    """So that the command gets the file's own bytes, whatever the locale."""
    return os.fsdecode(text.encode(errors="surrogateescape"))
