"""The service's log: text for a terminal or the journal, or JSON lines."""

import json
import logging
import os
import sys
import traceback
from datetime import UTC, datetime

import click

from actors._service.text import lines, users_part

FORMATS = ("text", "json")
LEVELS = ("debug", "info", "warning", "error")

_COLOURS = {logging.WARNING: "yellow", logging.ERROR: "red", logging.CRITICAL: "red"}
_SYSLOG_LEVELS = {logging.DEBUG: 7, logging.WARNING: 4, logging.ERROR: 3, logging.CRITICAL: 2}
_RESERVED_FIELDS = {
    *vars(logging.makeLogRecord({})),
    "message",
    "asctime",
    "time",
    "level",
    "logger",
}


def configure(log_format: str | None, level: str | None) -> None:
    """Send all of the process's logging to stderr, in a way that users' code cannot silence."""
    handler = _handler(log_format)
    logging.basicConfig(level=(level or "info").upper(), handlers=[handler], force=True)
    logging.captureWarnings(True)
    logging.getLogger("watchfiles").setLevel(logging.WARNING)
    ours = logging.getLogger("actors")
    ours.addHandler(_FallbackHandler(handler))
    logging.setLoggerClass(_AlwaysEnabledLogger)
    for name, logger in list(ours.manager.loggerDict.items()):
        if _is_ours(name) and type(logger) is logging.Logger:
            logger.__class__ = _AlwaysEnabledLogger


def configure_beside_project(log_format: str | None, level: str | None) -> None:
    """Leave the project's logging as it is, unless a format is asked for or it has no handler."""
    ours = logging.getLogger("actors")
    if log_format or not ours.hasHandlers():
        ours.handlers, ours.propagate = [_handler(log_format)], False
        ours.setLevel(ours.level or logging.INFO)
    if level:
        ours.setLevel(level.upper())
    logging.getLogger("watchfiles").setLevel(logging.WARNING)


def _handler(log_format: str | None) -> logging.Handler:
    handler = logging.StreamHandler(sys.stderr)
    if log_format == "json":
        handler.setFormatter(_Json())
    else:
        handler.setFormatter(_Journal() if _goes_to_journal() else _Terminal())
    return handler


class _AlwaysEnabledLogger(logging.Logger):
    """Keeps our loggers on when `dictConfig` or `fileConfig` disables those it does not name."""

    @property
    def disabled(self) -> bool:
        return self._disabled

    @disabled.setter
    def disabled(self, value: bool) -> None:
        self._disabled = value and not _is_ours(self.name)

    _disabled = False


def _is_ours(name: str) -> bool:
    return name.partition(".")[0] == "actors"


class _FallbackHandler(logging.Handler):
    """Writes our records itself if users' code has removed the root logger's console handler."""

    def __init__(self, handler: logging.Handler) -> None:
        super().__init__()
        self._handler = handler

    def emit(self, record: logging.LogRecord) -> None:
        streams = (getattr(each, "stream", None) for each in logging.root.handlers)
        shown = any(stream in (sys.stderr, sys.stdout) for stream in streams)
        if not shown and logging.getLogger("actors").propagate:
            self._handler.handle(record)


class _Terminal(logging.Formatter):
    def __init__(self) -> None:
        super().__init__()
        self._coloured = sys.stderr.isatty() and not os.environ.get("NO_COLOR")

    def format(self, record: logging.LogRecord) -> str:
        time, level = self.formatTime(record, "%Y-%m-%d %H:%M:%S"), f"{record.levelname:7}"
        if self._coloured:
            time = click.style(time, dim=True)
            level = click.style(level, fg=_COLOURS.get(record.levelno, "green"))
        return f"{time} {level} {_body(record)}"


class _Journal(logging.Formatter):
    """The format for systemd, which adds the time and reads a priority from each line's start."""

    def format(self, record: logging.LogRecord) -> str:
        priority = _SYSLOG_LEVELS.get(record.levelno, 6)
        return "\n".join(f"<{priority}>{line}" for line in _body(record).split("\n"))


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        fields = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        }
        extra = {key: value for key, value in vars(record).items() if key not in _RESERVED_FIELDS}
        if trace := _traceback(record):
            fields["traceback"] = trace
        return json.dumps(fields | extra, default=str, skipkeys=True)


def _body(record: logging.LogRecord) -> str:
    message = record.getMessage()
    if record.name == "actors.task":
        message = f"{getattr(record, 'task_id', '')}: {message}"
    if trace := _traceback(record):
        message += f"\n{trace}"
    # Later lines are indented, so that a task's output cannot pass for a record of the log.
    return lines(message).replace("\n", "\n    ")


def _traceback(record: logging.LogRecord) -> str | None:
    if not record.exc_info or record.exc_info[1] is None:
        return None
    whole = "".join(traceback.format_exception(record.exc_info[1]))
    # If no frame is the user's, a task's failure (whose record has a `kind`) needs only its
    # message. Any other such error is a bug in the scheduler, and keeps its whole traceback.
    return users_part(whole) or (None if hasattr(record, "kind") else whole)


def _goes_to_journal() -> bool:
    try:
        stderr = os.fstat(sys.stderr.fileno())
    except (OSError, ValueError):
        return False
    return os.environ.get("JOURNAL_STREAM") == f"{stderr.st_dev}:{stderr.st_ino}"
