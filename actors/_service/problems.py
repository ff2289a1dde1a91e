"""Mistakes in users' files, each with its place."""

import codecs
import os
import traceback
from collections.abc import Iterable
from pathlib import Path
from types import FrameType

import attrs

from actors import ActorsError

EMPTY = "this file is empty, which a failed save can cause: write a comment in it if that is meant"


@attrs.frozen
class Problem:
    """One thing that is wrong in a task file or a config file."""

    path: Path
    message: str
    line: int | None = None
    stops_start: bool = False
    """Whether it is unsafe to run anything with this mistake, as on what may be the wrong store."""

    @property
    def may_pass(self) -> bool:
        return "still importing" in self.message

    def __str__(self) -> str:
        return f"{place(self.path, self.line)}: {self.message}"


class ConfigError(ActorsError, ValueError):
    """A config file or a folder cannot be used. `problems` has every reason."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = tuple(problems)
        super().__init__(self.problems)

    def __str__(self) -> str:
        return "\n".join(map(str, self.problems))


def place(path: Path, line: int | None = None) -> str:
    try:
        shown = path.relative_to(os.getcwd())
    except (ValueError, OSError):
        shown = path
    shown = shown if shown.parts else path
    return f"{shown}:{line}" if line else str(shown)


Lines = list[tuple[Path, int | None]]


def lines_of(error: BaseException, folder: Path) -> Lines:
    """The lines of the files in `folder` that led to `error`, outermost first."""
    lines = lines_in(traceback.walk_tb(error.__traceback__), folder)
    if isinstance(error, SyntaxError) and error.filename:
        lines += _inside(folder, [(Path(error.filename), error.lineno)])
    return lines


def lines_in(frames: Iterable[tuple[FrameType, int]], folder: Path) -> Lines:
    return _inside(folder, [(Path(frame.f_code.co_filename), line) for frame, line in frames])


def _inside(folder: Path, lines: Lines) -> Lines:
    return [
        (path, line)
        for path, line in lines
        if path.is_relative_to(folder) and "site-packages" not in path.relative_to(folder).parts
    ]


def is_blank(content: bytes) -> bool:
    return not content.removeprefix(codecs.BOM_UTF8).strip()


def why_unreadable(error: OSError) -> str:
    if isinstance(error, FileNotFoundError):
        return "this file does not exist"
    return f"this file cannot be read: {error.strerror}"


def reason(error: BaseException) -> str:
    message = error.msg if isinstance(error, SyntaxError) else str(error)
    return f"{type(error).__name__}: {message}" if message else type(error).__name__
