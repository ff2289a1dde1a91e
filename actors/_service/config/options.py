"""The top-level keys of actors.toml: the service's settings and the scheduler's options."""

import functools
import inspect
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from actors import Group, Pool, StoreError, connect, open_scheduler
from actors._formats.keys import Convert, as_is, as_list, text
from actors._service import logs
from actors._service.config.converters import address, choice, imported, names
from actors._service.config.file import SCHEDULER_KEYS, TOP_KEYS, store_from
from actors._service.config.table import Table
from actors._service.folder.importing import add_to_path
from actors._service.paths import path_from
from actors._service.problems import lines_of, place, reason

GROUP_KEYS = ("concurrency", "strategy", "max_restarts", "within")
POOL_KEYS = ("size", "max_runs", "max_memory")
_IMPORTING_KEYS = ("setup", "on_event", "middleware", "plugins", "carry")


def service_settings(top: Table) -> dict[str, Any]:
    """Return the settings that are not the scheduler's, and note any unknown top-level key."""
    return top.read(
        {
            **dict.fromkeys(
                ("folder", "crontab", "log_dir"),
                lambda value: path_from(top.path.parent, text(value)),
            ),
            "prefix": text,
            "web": address,
            "log_format": functools.partial(choice, logs.FORMATS),
            "log_level": functools.partial(choice, logs.LEVELS),
        },
        TOP_KEYS,
    )


def scheduler_options(top: Table, *, imports: bool = True) -> dict[str, Any]:
    """Return the arguments for `open_scheduler`.

    `setup` is called before other code is imported. Without `imports`, the options that name code
    are left out.
    """
    base = top.path.parent
    add_to_path(base)
    converters: dict[str, Convert] = {
        "setup": functools.partial(_set_up, base),
        "store": lambda value: checked_store(store_from(base, value)),
        "on_event": imported,
        "middleware": lambda value: [imported(name) for name in as_list(value)],
        "carry": as_list,
        "plugins": lambda value: [_plugin(each) for each in as_list(value)],
        "groups": lambda _: [group for table in top.tables("groups") for group in _group(table)],
        "pool": lambda _: Pool(**top.table("pool").read(_checked_by(Pool, POOL_KEYS))),
        "only_groups": names,
        "except_groups": names,
    }
    options: dict[str, Any] = {}
    for key in sorted(top.content, key=lambda key: key != "setup"):
        if key in SCHEDULER_KEYS and (imports or key not in _IMPORTING_KEYS):
            with top.checking(key):
                more = options | {key: converters.get(key, as_is)(top.content[key])}
                open_scheduler(**more)  # This checks the options, and opens nothing.
                options = more
    return options


def checked_store(url: str) -> str:
    try:
        connect(url, create=False)  # This checks the URL, and does not connect.
    except StoreError as error:
        raise ValueError(error) from None
    return url


def _set_up(base: Path, name: object) -> object:
    function = imported(name)
    if inspect.iscoroutinefunction(function):
        raise TypeError(f"{name} must be a plain function, not an async one")
    try:
        function()
    except (Exception, SystemExit) as error:
        where = "".join(f" (at {place(*line)})" for line in lines_of(error, base)[-1:])
        raise ValueError(f"{name} failed: {reason(error)}{where}") from error
    return name


def _plugin(value: object) -> object:
    """Make a plug-in from an import name, or from a table of `use` and its arguments."""
    arguments = dict(value) if isinstance(value, dict) else {"use": value}
    if "use" not in arguments:
        raise ValueError('a plug-in\'s table needs use = "module:Name"')
    found = imported(name := arguments.pop("use"))
    if isinstance(value, str) and not isinstance(found, type):
        return found
    if inspect.iscoroutinefunction(found):
        return functools.partial(found, **arguments)
    try:
        return found(**arguments)
    except Exception as error:
        raise ValueError(f"{name} failed: {reason(error)}") from error


def _checked_by(make: Callable[..., object], keys: Iterable[str]) -> dict[str, Convert]:
    """Return converters that check each key by passing it alone to `make`."""

    def check(key: str, value: Any) -> Any:
        make(**{key: value})
        return value

    return {key: functools.partial(check, key) for key in keys}


def _group(table: Table) -> list[Group]:
    options = table.read(_checked_by(functools.partial(Group, "any"), GROUP_KEYS))
    with table.checking():
        return [Group(table.name, **options)]
    return []
