"""A crontab, written as an actors.toml."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from actors._service.crontab.source import CONCURRENCY, Crontab
from actors._service.text import one_line

_MAY_BE_DEFAULTS = (
    *("tz", "user", "cwd", "env"),
    *("overlap", "catch_up", "alert_on_output", "leave_running"),
)


def as_toml(crontab: Crontab, ids: Sequence[str]) -> str:
    """Return the text of the file. `ids` has an id for each of the crontab's entries, in order."""
    return "".join(f"{line}\n" for line in _lines(crontab, ids))


def _lines(crontab: Crontab, ids: Sequence[str]) -> Iterator[str]:
    entries = dict(zip(ids, crontab.entries.values(), strict=True))
    tables = [entry.keys for entry in entries.values()]
    defaults = _common(tables, _MAY_BE_DEFAULTS)
    if tables:
        defaults["env"] = _common([keys["env"] for keys in tables], tuple(tables[0]["env"]))
    for warning in crontab.warnings:
        yield f"# {one_line(warning)}"
    yield f"concurrency = {CONCURRENCY}"
    yield from ("", "[defaults]", *_pairs(defaults))
    for task_id, entry in entries.items():
        own = {key: value for key, value in entry.keys.items() if key not in defaults}
        env = {key: value for key, value in entry.keys["env"].items() if key not in defaults["env"]}
        yield from ("", *(one_line(comment.expandtabs()) for comment in entry.comments))
        yield from (f"[tasks.{_key(task_id)}]", *_pairs(own | {"env": env}))


def _common(tables: list[dict[str, Any]], keys: tuple[str, ...]) -> dict[str, Any]:
    """Return those of `keys` that have the same value in every table."""
    first = {key: tables[0][key] for key in keys if tables and key in tables[0]}
    return {key: value for key, value in first.items() if all(t.get(key) == value for t in tables)}


def _pairs(table: Mapping[str, Any]) -> list[str]:
    return [f"{_key(key)} = {_value(value)}" for key, value in table.items() if value != {}]


def _key(key: str) -> str:
    return key if re.fullmatch(r"[A-Za-z0-9_-]+", key) else _value(key)


def _value(value: str | bool | Mapping[str, str]) -> str:
    if isinstance(value, Mapping):
        return f"{{ {', '.join(_pairs(value))} }}"
    if isinstance(value, bool):
        return json.dumps(value)
    if value.isprintable() and "'" not in value and re.search(r'["\\]', value):
        return f"'{value}'"
    # JSON's escapes are TOML's too, but it leaves some control characters as they are.
    text = json.dumps(value, ensure_ascii=False)
    return re.sub("[\x7f-\x9f]", lambda found: f"\\u{ord(found[0]):04x}", text)
