"""Converters for single values of keys and flags. They raise `TypeError` or `ValueError`."""

from collections.abc import Collection
from typing import Any

from actors._formats.keys import text
from actors._tasks.names import find


def choice(choices: Collection[str], value: object) -> str:
    if (word := text(value).strip().lower()) not in choices:
        raise ValueError(f"this must be one of {', '.join(choices)}, not {value!r}")
    return word


def names(value: object) -> list[str]:
    """Accept a list of names, or text with commas between them."""
    if isinstance(value, list):
        return [text(each) for each in value]
    if not (found := [name for each in text(value).split(",") if (name := each.strip())]):
        raise ValueError(f"this needs a name, or several as in mail,video, not {value!r}")
    return found


def imported(value: object) -> Any:
    if ":" not in (name := text(value).strip()):
        raise ValueError(f"an import name looks like 'shop.boot:configure', not {name!r}")
    return find(name)


def address(value: object) -> tuple[str, int]:
    """Parse `HOST:PORT`, or a port alone, which is then on the loopback interface."""
    host, _, port = str(value).strip().rpartition(":")
    if not (port.isdecimal() and int(port) < 2**16) or "/" in host:
        raise ValueError(f"write HOST:PORT, such as 127.0.0.1:8080, not {value!r}")
    return host.strip("[]") or "127.0.0.1", int(port)
