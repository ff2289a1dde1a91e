"""One table of a config file. It notes each mistake and goes on, so that all are found at once."""

import contextlib
import json
import re
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

import attrs

from actors._formats.keys import Convert, advice, in_toml_words, meant_by
from actors._service.config.file import TOP_KEYS, VITAL_KEYS, read_toml
from actors._service.problems import ConfigError, Problem


@attrs.frozen
class Table:
    path: Path
    content: Mapping[str, Any]
    problems: list[Problem] = attrs.Factory(list)
    keys: tuple[str, ...] = ()
    """The keys that lead to this table from the top of the file."""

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
        keys = (*self.keys, *keys)
        where, vital = ".".join(map(_quoted, keys)), bool(keys) and keys[0] in VITAL_KEYS
        return Problem(self.path, f"{where}: {message}" if where else message, stops_start=vital)

    @contextlib.contextmanager
    def checking(self, *keys: str) -> Iterator[None]:
        """Note a `TypeError` or `ValueError` from the block as a problem of this key."""
        try:
            yield
        except (TypeError, ValueError) as error:
            self.complain(in_toml_words(str(error)), *keys)

    def read(
        self, converters: Mapping[str, Convert], others: Collection[str] = ()
    ) -> dict[str, Any]:
        """Convert the values, and return the valid ones. Keys in `others` are read elsewhere."""
        values = {}
        for key, value in self.content.items():
            if key in converters:
                with self.checking(key):
                    values[key] = converters[key](value)
            elif key not in others:
                known = list(dict.fromkeys([*converters, *others]))
                problem = self.problem(f"unknown key. {self._advice(key, known)}", key)
                # It may be a vital key that is misspelt, or that has slipped below a table.
                if (key if self.keys else meant_by(key, known)) in VITAL_KEYS:
                    problem = attrs.evolve(problem, stops_start=True)
                self.problems.append(problem)
        return values

    def table(self, key: str) -> "Table":
        if not isinstance(content := self.content.get(key, {}), dict):
            header = ".".join(map(_quoted, (*self.keys, key)))
            self.complain(f"this must be a table, which begins with a line like [{header}]", key)
            content = {}
        return Table(self.path, content, self.problems, (*self.keys, key))

    def tables(self, key: str) -> Iterator["Table"]:
        """Yield each table `[key.NAME]`."""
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
        """Return the one of `keys` that the table has, and complain if it has several."""
        found = [key for key in self.content if key in keys]
        if len(found) > 1:
            self.complain(f"it has {' and '.join(found)}, but takes only one of them")
        elif required and not found:
            self.complain(f"it needs one of {', '.join(keys)}")
        return found[0] if len(found) == 1 else None

    def _advice(self, key: str, known: list[str]) -> str:
        if self.keys and key in TOP_KEYS:
            return f"If it is the scheduler's, put it above the first table. {advice(key, known)}"
        return advice(key, known)


def _quoted(key: str) -> str:
    return key if re.fullmatch(r"[\w-]+", key) else json.dumps(key, ensure_ascii=False)
