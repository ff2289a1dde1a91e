"""The keys of a task that are its options."""

import builtins
from collections.abc import Mapping
from typing import Any

from actors import Limit, OnDemand, Retry, TaskSpec
from actors._formats.keys import Convert, as_list, inline, text
from actors._tasks.options import OPTION_NAMES

OPTION_KEYS = ("data", *OPTION_NAMES)
RETRY_KEYS = ("retries", "delay", "factor", "max_delay", "jitter", "on")
LIMIT_KEYS = ("name", "concurrency", "rate", "per")

# TOML has no null, so `false` is how a task turns one of these defaults off.
OPTIONAL_KEYS = ("timeout", "max_late", "overdue_after", "idle", "on_give_up", "limit")


def option_value(imported: Convert, key: str, value: Any) -> Any:
    """Convert and check one option. `imported` turns an import name into its object."""
    if value is False and key in OPTIONAL_KEYS:
        return None
    if isinstance(value, dict) and key == "retry":
        value = _retry(value, imported)
    elif key == "limit":
        value = [_limit(each) for each in as_list(value)]
    TaskSpec("any:task", OnDemand(), **{key: value})  # This raises if the value is bad.
    return value


def _retry(table: Mapping[str, Any], imported: Convert) -> Retry:
    options = inline(table, RETRY_KEYS)
    if "retries" not in options:
        raise ValueError("it needs a count, as in { retries = 3 }")
    if "on" in options:
        names = map(text, as_list(options["on"]))
        options["on"] = tuple(getattr(builtins, name, None) or imported(name) for name in names)
    return Retry(**options)


def _limit(value: object) -> Limit:
    example = '{ name = "api", rate = "100/m" } or { name = "db", concurrency = 2 }'
    if not isinstance(value, dict):
        raise TypeError(f"write a table such as {example}, not {value!r}")
    if "name" not in (options := inline(value, LIMIT_KEYS)):
        raise ValueError(f"it needs a name, as in {example}")
    return Limit(**options)
