"""One table of a config file. It notes each mistake and goes on, so that all are found at once."""

import contextlib
import difflib
import json
import re
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

import attrs

from actors._service.config.converters import Convert
from actors._service.config.file import TOP_KEYS, read_toml
from actors._service.problems import ConfigError, Problem

# Words from other schedulers, which no spelling check would connect with ours.
_SYNONYMS = {
    "at": "daily_at",
    "cmd": "command",
    "database": "store",
    "depends_on": "after",
    "directory": "cwd",
    "environment": "env",
    "interval": "every",
    "jobs": "tasks",
    "needs": "after",
    "rate_limit": "limit",
    "retries": "retry",
    "schedule": "cron",
    "time_zone": "tz",
    "timezone": "tz",
    "workers": "concurrency",
}


@attrs.frozen
class Table:
    path: Path
    content: Mapping[str, Any]
    problems: list[Problem] = attrs.Factory(list)
    keys: tuple[str, ...] = ()
    """Those that lead to it from the top of the file."""

    @classmethod
    def of_file(cls, path: Path) -> "Table":
        try:
            return cls(path, read_toml(path))
        except ConfigError as error:
            return cls(path, {}, list(error.problems))

    @property
    def name(self) -> str:
        return self.keys[-1]

    def complain(self, message: str, *keys: str) -> None:
        self.problems.append(self.problem(message, *keys))

    def problem(self, message: str, *keys: str) -> Problem:
        where = ".".join(map(_quoted, (*self.keys, *keys)))
        return Problem(self.path, f"{where}: {message}" if where else message)

    @contextlib.contextmanager
    def checking(self, *keys: str) -> Iterator[None]:
        try:
            yield
        except (TypeError, ValueError) as error:
            self.complain(_in_toml_words(str(error)), *keys)

    def read(
        self, converters: Mapping[str, Convert], others: Collection[str] = ()
    ) -> dict[str, Any]:
        """The values that are right. `others` are keys that somebody else reads."""
        values = {}
        for key, value in self.content.items():
            if key in converters:
                with self.checking(key):
                    values[key] = converters[key](value)
            elif key not in others:
                self.complain(f"unknown key. {self._advice(key, [*converters, *others])}", key)
        return values

    def table(self, key: str) -> "Table":
        if not isinstance(content := self.content.get(key, {}), dict):
            header = ".".join(map(_quoted, (*self.keys, key)))
            self.complain(f"this must be a table, which begins with a line like [{header}]", key)
            content = {}
        return Table(self.path, content, self.problems, (*self.keys, key))

    def tables(self, key: str) -> Iterator["Table"]:
        """Each `[key.NAME]`."""
        if isinstance(self.content.get(key), list):
            self.complain(f"write one table for each, such as [{key}.NAME]", key)
            return
        parent = self.table(key)
        for name, content in parent.content.items():
            if isinstance(content, dict):
                yield parent.table(name)
            else:
                parent.complain(f"this must be inside a table with a name: [{key}.NAME]", name)

    def one_of(self, keys: Collection[str], *, required: bool = True) -> str | None:
        found = [key for key in self.content if key in keys]
        if len(found) > 1:
            self.complain(f"it has {' and '.join(found)}, but takes only one of them")
        elif required and not found:
            self.complain(f"it needs one of {', '.join(keys)}")
        return found[0] if len(found) == 1 else None

    def _advice(self, key: str, known: list[str]) -> str:
        if self.keys and key in TOP_KEYS:
            return f"If it is the scheduler's, put it above the first table. {_advice(key, known)}"
        return _advice(key, known)


def inline(value: Mapping[str, Any], keys: Collection[str]) -> dict[str, Any]:
    """A small table that is one value, such as that of `retry`."""
    for key in value:
        if key not in keys:
            raise ValueError(f"unknown key {key!r}. {_advice(key, keys)}")
    return dict(value)


def _advice(key: str, known: Collection[str]) -> str:
    meant = _SYNONYMS.get(key.lower())
    near = [meant] if meant in known else difflib.get_close_matches(key.lower(), known, n=1)
    return f"Did you mean {near[0]!r}?" if near else f"The keys are {', '.join(known)}."


def _in_toml_words(message: str) -> str:
    return message.replace("True or False", "true or false").replace("a Retry(...)", "a table")


def _quoted(key: str) -> str:
    return key if re.fullmatch(r"[\w-]+", key) else json.dumps(key, ensure_ascii=False)
