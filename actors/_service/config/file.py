"""Finding and reading actors.toml. Every subcommand does so, so this module imports little."""

from pathlib import Path
from typing import Any

import attrs

from actors._service.paths import path_from, sqlite_file
from actors._service.problems import EMPTY, ConfigError, Problem, is_blank, why_unreadable
from actors._values import suggestion

DEFAULT_CONFIG = "actors.toml"

SCHEDULER_KEYS = (
    *("store", "app", "node", "concurrency", "grace", "standby", "poll", "lease", "keep"),
    *("keep_failed", "shared", "setup", "on_event", "middleware", "plugins", "groups", "loop"),
    *("only_groups", "except_groups", "alerts", "pool", "carry"),
)
SERVICE_KEYS = ("folder", "prefix", "crontab", "log_dir", "web", "log_format", "log_level")
TASK_TABLES = ("defaults", "calendars", "tasks")
TOP_KEYS = (*SCHEDULER_KEYS, *SERVICE_KEYS, *TASK_TABLES)

# A service starts despite a mistake in one of these keys. With a mistake in any other, it could run
# the wrong tasks, run them on the wrong store or without their limits, prune too much, or be unable
# to tell anyone.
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


def store_from(base: Path, url: object) -> str:
    """Return the URL, with the path of a SQLite file made absolute from `base`."""
    if not isinstance(url, str):  # The message leaves out the value, which may hold a password.
        raise TypeError("store must be a URL in quotes, such as 'sqlite:///actors.db'")
    file = sqlite_file(url, base)
    return url if file is None else f"sqlite:///{file}"


@attrs.frozen
class Location:
    """Where the config file is, if there is one, and which store it leads to."""

    config: Path | None
    base: Path
    """The folder of the default paths, so that `--config` finds the same store from anywhere."""

    @classmethod
    def of(cls, config: str | None) -> "Location":
        path = path_from(Path(), config or DEFAULT_CONFIG)
        return cls(path if config or path.is_symlink() or path.exists() else None, path.parent)

    @property
    def default_store_file(self) -> Path:
        return self.base / "actors.db"

    @property
    def default_store(self) -> str:
        return f"sqlite:///{self.default_store_file}"

    def store(self) -> str:
        """Return the store's URL.

        Other keys are not checked, so that a mistake there cannot keep an operator from pausing a
        task.
        """
        if self.config is None:
            return self.default_store
        content = self._content()
        if "store" not in content:
            _refuse_mistyped_store(self.config, content)
            return self.default_store
        try:
            return store_from(self.base, content["store"])
        except TypeError as error:
            raise ConfigError([Problem(self.config, str(error))]) from None

    def setting(self, key: str) -> str | None:
        """Return the value of a top-level key, if it is text."""
        return value if isinstance(value := self._content().get(key), str) else None

    def _content(self) -> dict[str, Any]:
        return read_toml(self.config, may_be_empty=True) if self.config else {}


def _refuse_mistyped_store(config: Path, content: dict[str, Any]) -> None:
    for key in content.keys() - TOP_KEYS:
        if advice := suggestion(key.lower(), ["store"]):
            raise ConfigError([Problem(config, f"{key}: unknown key.{advice}")])
