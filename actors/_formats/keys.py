"""Checks of keys and their values. Each raises `TypeError` or `ValueError` for a mistake."""

import difflib
from collections.abc import Callable, Collection, Mapping
from typing import Any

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


Convert = Callable[[Any], Any]


def as_is(value: object) -> object:
    return value


def as_list(value: object) -> list[Any]:
    return value if isinstance(value, list) else [value]


def text(value: object) -> str:
    if not isinstance(value, str):
        raise TypeError(f"this must be text in quotes, not {value!r}")
    return value


def inline(value: Mapping[str, Any], keys: Collection[str]) -> dict[str, Any]:
    """Check the keys of a small table that is one value, such as that of `retry`."""
    for key in value:
        if key not in keys:
            raise ValueError(f"unknown key {key!r}. {advice(key, keys)}")
    return dict(value)


def meant_by(key: str, known: Collection[str]) -> str | None:
    """Return the known key that an unknown one probably stands for."""
    if (synonym := _SYNONYMS.get(key.lower())) in known:
        return synonym
    return next(iter(difflib.get_close_matches(key.lower(), known, n=1)), None)


def advice(key: str, known: Collection[str]) -> str:
    meant = meant_by(key, known)
    return f"Did you mean {meant!r}?" if meant else f"The keys are {', '.join(known)}."


def in_toml_words(message: str) -> str:
    """Reword an error from the Python API for someone who is writing TOML."""
    return message.replace("True or False", "true or false").replace("a Retry(...)", "a table")
