"""Mistakes in users' files: where they are, and how the operator is told of them."""

import codecs
import os
import traceback
from collections.abc import Iterable, Sequence
from pathlib import Path
from types import FrameType
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

import attrs

from actors import ActorsError

if TYPE_CHECKING:  # Importing it loads trio, which the subcommands that use a client do without.
    from actors import Scheduler

EMPTY = "this file is empty, which a failed save can cause: write a comment in it if that is meant"

_reported: WeakKeyDictionary["Scheduler", dict[object, Sequence[str]]] = WeakKeyDictionary()


@attrs.frozen
class Problem:
    """One thing that is wrong in a task file or a config file."""

    path: Path
    message: str
    line: int | None = None
    stops_start: bool = False
    """Whether the service must not start with this mistake, as when the store may be wrong."""
    pending: bool = False
    """Whether this is only an import that is still running, and may yet succeed."""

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
    """Return `path:line`, with the path relative to the working directory if it is inside that."""
    try:
        shown = path.relative_to(os.getcwd())
    except (ValueError, OSError):
        shown = path
    shown = shown if shown.parts else path
    return f"{shown}:{line}" if line else str(shown)


Lines = list[tuple[Path, int | None]]


def lines_of(error: BaseException, folder: Path) -> Lines:
    """Return the lines of the files in `folder` that led to `error`, outermost first."""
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


async def report_problems(
    scheduler: "Scheduler", plugin: object, texts: Sequence[str], *, mended: bool = False
) -> None:
    """Replace this plug-in's share of the node's problems, which alerts and the dashboard show.

    `mended` forces a report of an empty list, because the previous worker has reported problems.
    """
    by_plugin = _reported.setdefault(scheduler, {})
    if mended or list(by_plugin.get(plugin, ())) != list(texts):
        by_plugin[plugin] = texts
        await scheduler._note_problems([text for each in by_plugin.values() for text in each])
