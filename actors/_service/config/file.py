"""Reading actors.toml. It imports little, because every subcommand looks there for the store."""

import os
from pathlib import Path
from typing import Any

from actors._service.problems import EMPTY, ConfigError, Problem, is_blank, why_unreadable

DEFAULT_CONFIG = "actors.toml"

SCHEDULER_KEYS = (
    *("store", "app", "node", "concurrency", "grace", "standby", "poll", "lease", "keep"),
    *("keep_failed", "shared", "setup", "on_event", "middleware", "plugins", "groups", "loop"),
    *("only_groups", "except_groups", "alerts", "pool", "carry"),
)
SERVICE_KEYS = ("folder", "prefix", "crontab", "log_dir", "web", "log_format", "log_level")
TASK_TABLES = ("defaults", "calendars", "tasks")
TOP_KEYS = (*SCHEDULER_KEYS, *SERVICE_KEYS, *TASK_TABLES)

# A service can do without these. Without any other key it could run the wrong tasks, run them on
# the wrong store or without their limits, prune too much, or be unable to tell anyone.
_DISPENSABLE = ("node", "concurrency", "grace", "poll", "log_dir", "web", "log_format", "log_level")
VITAL_KEYS = tuple(key for key in (*SCHEDULER_KEYS, *SERVICE_KEYS) if key not in _DISPENSABLE)


def read_toml(path: Path, *, may_be_empty: bool = False) -> dict[str, Any]:
    import tomllib

    try:
        if not is_blank(content := path.read_bytes()) or may_be_empty:
            return tomllib.loads(content.decode("utf-8-sig"))
        message = EMPTY
    except OSError as error:
        message = why_unreadable(error)
    except UnicodeDecodeError:
        message = "this file is not in UTF-8: save it with that encoding"
    except tomllib.TOMLDecodeError as error:
        message = f"this is not valid TOML: {error}"
    raise ConfigError([Problem(path, message, stops_start=True)])


def path_from(base: Path, path: str | os.PathLike[str]) -> Path:
    return Path(os.path.abspath(base / os.path.expanduser(path)))


def store_from(base: Path, url: object) -> str:
    """The URL, with the path of a SQLite file made absolute from `base`."""
    if not isinstance(url, str):  # the value is not shown, since it may hold a password
        raise TypeError("store must be a URL in quotes, such as 'sqlite:///actors.db'")
    file = sqlite_file(url, base)
    return url if file is None else f"sqlite:///{file}"


def sqlite_file(store: object, base: Path = Path()) -> Path | None:
    """The file that a SQLite URL names, or `None` for any other URL."""
    if not isinstance(store, str):
        return None
    scheme, _, file = store.strip().partition(":///")
    if scheme.lower().partition("+")[0] != "sqlite" or file in ("", ":memory:"):
        return None
    return path_from(base, file)
