"""A route says which nodes may take a row, and by which path.

Rows with one route form a *queue*, whose number leads the indexes that nodes read. So a node
passes over a whole queue that it cannot serve in one seek, however long that queue is.
"""

import functools
import hashlib
import json
from typing import NamedTuple

from actors._codec.definition import retried_errors
from actors._codec.schedule import class_names
from actors._schedules import Schedule
from actors._tasks.definition import Definition
from actors._tasks.names import name_of


class RouteFlag:
    """Flags for what sets a job apart from a plain one."""

    CHECKED = 1  # A rule has to see the job before it starts.
    APART = 2  # Its task has lost its node more than once, so no other such job may run beside it.
    LIMITED = 4  # It has to fit in limits, and so starts from a waitlist.
    INCOMPLETE = 8  # It was made without its code, which may name another group or priority.
    RANKED = 16  # Its priority is not 0.
    EXPIRES = 32  # It is missed if no node is there when it falls due.
    POOLED = 64  # It needs a process of the node's pool.

    STAGED = LIMITED | RANKED | EXPIRES
    """These jobs are `scheduled` until they are due. The others are `ready` from the start."""


class Route(NamedTuple):
    """What a node must have, and must do, to take a row."""

    group: str
    needs: str  # The import names that `needs_of` lists.
    mode: int = 0
    past_pause: int | None = None  # The pause of its group that the row may start in spite of.


@functools.lru_cache(maxsize=4096)
def encode_route(route: Route) -> tuple[str, int]:
    """The route as it is stored, and the number of its queue."""
    text = json.dumps(route, ensure_ascii=False, separators=(",", ":"))
    return text, digest(text)


@functools.lru_cache(maxsize=4096)
def decode_route(text: str | None) -> Route:
    try:
        group, needs, mode, past_pause = json.loads(text or "")
        return Route(str(group), str(needs), int(mode), past_pause and int(past_pause))
    except (TypeError, ValueError):
        return Route(
            "default", "", RouteFlag.INCOMPLETE
        )  # Completing the row writes its route anew.


def digest(text: str) -> int:
    """Hash text to a positive number that fits a BIGINT."""
    hashed = hashlib.blake2b(text.encode(errors="backslashreplace"), digest_size=8)
    return (int.from_bytes(hashed.digest()) >> 2) + 1


OPTIONAL, ISOLATED = "~", "#"
"""Prefixes of names in `needs`.

`OPTIONAL` marks a name that the task can run without. `ISOLATED` marks a hash that gives a damaged
task a queue of its own.
"""


def needs_of(definition: Definition, schedule: Schedule) -> str:
    """The import names that the task needs, separated by spaces. The first names its code."""
    needs = _code_needs(definition)
    return f"{needs} {' '.join(classes)}" if (classes := class_names(schedule)) else needs


@functools.lru_cache(maxsize=1024)
def _code_needs(definition: Definition) -> str:
    code, options = definition.code, definition.options
    names = ["" if code.is_command else code.name]
    if "retry" in definition.given:
        errors = map(name_of, retried_errors(options.retry))
        names += (name for name in errors if not name.startswith("builtins:"))
    if "on_give_up" in definition.given and (alert := options.on_give_up) and not alert.is_command:
        names.append(OPTIONAL + alert.name)
    return " ".join(names)
