"""How a store on a server makes connections of its own."""

from collections.abc import Callable
from typing import Any

import attrs

Adjust = Callable[[dict[str, Any]], dict[str, Any]]
"""Takes the user's arguments for the driver's `connect`, and returns them with the store's own."""


@attrs.frozen
class Connector:
    """Opens connections to a server. It comes from a URL, or from a framework's own settings."""

    database: str
    """`"postgresql"` or `"mysql"`."""

    name: str
    """The store's name in messages. It holds no password."""

    connect: Callable[[Adjust], Any] = attrs.field(repr=False)
    """Return a new connection of the driver, with autocommit on."""
