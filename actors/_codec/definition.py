"""Definitions as text. Reading one imports nothing, until `with_local_code` is called."""

import builtins
import contextlib
import functools
import json
from typing import Any

import attrs
import msgspec

from actors._model.failure import describe
from actors._tasks.code import UNREADABLE, Code, code_of
from actors._tasks.command import Command
from actors._tasks.definition import Definition, define
from actors._tasks.limit import Limit
from actors._tasks.names import find, name_of, stored_name
from actors._tasks.options import OPTION_NAMES, Options
from actors._tasks.retry import Retry

# The value of each option that the text leaves out. This is part of the stored format, so it must
# not follow the defaults of Task. A new option needs a line here, and no migration.
STORED_DEFAULTS: dict[str, Any] = {
    "priority": 0,
    "timeout": None,
    "retry": {
        "retries": 0,
        "delay": 1,
        "factor": 2,
        "max_delay": 300,
        "jitter": 0.25,
        "on": ["builtins:Exception"],
    },
    "on_give_up": None,
    "overlap": "skip",
    "catch_up": "once",
    "max_late": None,
    "rerun": True,
    "group": "default",
    "enabled": True,
    "fresh": False,
    "process": False,
    "description": None,
    "owner": None,
    "keep_result": False,
    "limit": [],
    "overdue_after": None,
    "idle": None,
}


_FIELDS = {"code", "options", "given", "app"}
_UNKNOWN_OPTION = "this version of actors does not know it"


class _Unimported(Exception):
    """The base of stand-ins for the exception classes that a `Retry` names."""


@functools.lru_cache(maxsize=1024)
def dump_definition(definition: Definition) -> str:
    """Parts of a stored definition that this version does not know are written back unchanged."""
    if definition.code is UNREADABLE:  # Filling in what is lost would hide the damage.
        return definition.source or ""
    stored = json.loads(definition.source or "{}")
    if definition.problem is None:
        stored |= {
            "code": _dump_code(definition.code),
            "options": dump_options(definition.options),
        }
    stored |= {"given": sorted(definition.given), "app": definition.app}
    return json.dumps(stored, separators=(",", ":"))


@functools.lru_cache(maxsize=1024)
def load_definition(text: str) -> Definition:
    """This never raises. A definition that cannot be read in full has a `problem`."""
    try:
        stored = json.loads(text)
        code = _load_code(stored["code"])
        given = msgspec.convert(stored["given"], frozenset[str])
        app = msgspec.convert(stored["app"], str | None)
        options, problem = _load_options(dict(stored["options"]))
    except Exception as error:
        problem = f"its definition is damaged: {describe(error)}"
        return Definition(
            UNREADABLE, _DEFAULT_OPTIONS, frozenset(["schedule"]), None, text, problem
        )
    source = text if problem or stored.keys() - _FIELDS else None
    return Definition(code, options, given, app, source, problem)


def dump_options(options: Options) -> dict[str, Any]:
    """Return the options that differ from `STORED_DEFAULTS`, as JSON values."""
    plain = attrs.asdict(options, recurse=False) | {
        "timeout": options.timeout and options.timeout.total_seconds(),
        "max_late": options.max_late and options.max_late.total_seconds(),
        "overdue_after": options.overdue_after and options.overdue_after.total_seconds(),
        "idle": None if options.idle is None else options.idle.total_seconds(),
        "on_give_up": options.on_give_up and _dump_code(options.on_give_up),
        "limit": [attrs.asdict(limit) for limit in options.limit],
        "retry": attrs.asdict(options.retry)
        | {"on": [name_of(kind) for kind in retried_errors(options.retry)]},
    }
    return {name: value for name, value in plain.items() if value != STORED_DEFAULTS[name]}


def _load_options(stored: dict[str, Any]) -> tuple[Options, str | None]:
    """Return the options that this version can read, and a problem if there are others."""
    with contextlib.suppress(Exception):
        return _options(stored), None
    problem = None
    for name in sorted(stored, key=lambda name: name not in STORED_DEFAULTS):
        try:
            _options({name: stored[name]})
        except Exception as error:
            cause = describe(error) if name in STORED_DEFAULTS else _UNKNOWN_OPTION
            problem = f"its option {name!r}: {cause}"
            del stored[name]
    return _options(stored), problem


def _options(stored: dict[str, Any]) -> Options:
    options = STORED_DEFAULTS | stored
    on = tuple(map(_stand_in, options["retry"]["on"]))
    options["retry"] = Retry(**options["retry"] | {"on": on[0] if len(on) == 1 else on})
    options["on_give_up"] = options["on_give_up"] and _load_code(options["on_give_up"])
    options["limit"] = [Limit(**limit) for limit in options["limit"]]
    return Options(**options)


def with_local_code(stored: Definition) -> Definition:
    """Import the code, and lay the options that `add` was given over its present defaults."""
    given = {name: getattr(stored.options, name) for name in OPTION_NAMES if name in stored.given}
    if "retry" in given:
        on = given["retry"].on
        on = tuple(map(_imported, on)) if isinstance(on, tuple) else _imported(on)
        given["retry"] = attrs.evolve(given["retry"], on=on)
    if on_give_up := given.get("on_give_up"):
        with contextlib.suppress(ValueError, TypeError):  # The task can run without it.
            given["on_give_up"] = code_of(on_give_up.target or on_give_up.name)
    code = code_of(stored.code.target or stored.code.name)
    return _as_stored(define(code, given, schedule=False, data=False), stored)


@functools.lru_cache(maxsize=1024)
def _as_stored(local: Definition, stored: Definition) -> Definition:
    # `enabled` acts when it changes from one `add` to the next, so its stored value has to stay.
    options = attrs.evolve(local.options, enabled=stored.options.enabled)
    # The stored name has to stay too, since other processes know the code by that name.
    code = attrs.evolve(local.code, name=stored.code.name)
    return Definition(code, options, stored.given, stored.app, stored.source)


@functools.lru_cache(maxsize=1024)
def check_names(definition: Definition) -> None:
    """Raise unless another process can find all the code by name."""
    for code in (definition.code, definition.options.on_give_up):
        if code is not None and code.target is not None and not code.is_command:
            stored_name(code.target)
    for kind in retried_errors(definition.options.retry):
        stored_name(kind)


def _dump_code(code: Code) -> Any:
    if not code.is_command:
        return code.name
    # Defaults are left out, so that the text is the one that versions without those fields wrote.
    return attrs.asdict(code.target, filter=lambda field, value: value != field.default)


def _load_code(stored: Any) -> Code:
    return Code(stored) if isinstance(stored, str) else code_of(Command(**stored))


def retried_errors(retry: Retry) -> tuple[type[BaseException], ...]:
    return retry.on if isinstance(retry.on, tuple) else (retry.on,)


def _stand_in(name: str) -> type[BaseException]:
    """Return a class with this import name, without importing the real one."""
    module, _, qualname = name.partition(":")
    if module == "builtins":
        return getattr(builtins, qualname)  # type: ignore[no-any-return]
    return type(qualname, (_Unimported,), {"__module__": module, "__qualname__": qualname})


def _imported(kind: type[BaseException]) -> Any:
    return find(name_of(kind)) if issubclass(kind, _Unimported) else kind


_DEFAULT_OPTIONS = _options({})
