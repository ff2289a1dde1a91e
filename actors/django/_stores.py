"""One of Django's databases as the store of a node or a command."""

import functools
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from django.db import connections
from django.db.backends.signals import connection_created

from actors._db.callers.connector import Adjust, Connector


def store_in(alias: str) -> str | Connector:
    """It follows the settings of the moment, which in tests name the test database."""
    connection = connections[alias]
    if connection.vendor != "sqlite":
        name = f"the store in Django's database {alias!r}"
        return Connector(connection.vendor, name, functools.partial(_connect, alias))
    if connection.is_in_memory_db():
        raise ValueError(
            f"the database {alias!r} is in memory, where the command cannot reach it. "
            "In a test, use actors.django.client and actors.testing.run_due"
        )
    name = str(connection.settings_dict["NAME"])
    path = unquote(urlsplit(name).path) if name.startswith("file:") else name
    return f"sqlite:///{Path(path).absolute()}"


def _connect(alias: str, adjust: Adjust) -> Any:
    """Take the steps of Django's `connect`, but outside any pool.

    The store changes the settings of its sessions, which a pool would hand on to the project.
    """
    wrapper = connections.create_connection(alias)
    options = {key: each for key, each in wrapper.settings_dict["OPTIONS"].items() if key != "pool"}
    wrapper.settings_dict = wrapper.settings_dict | {"OPTIONS": options}
    arguments = adjust(wrapper.get_connection_params()) | {"autocommit": True}
    wrapper.connection = connection = wrapper.Database.connect(**arguments)
    wrapper.autocommit = True
    try:
        wrapper.init_connection_state()
        connection_created.send(sender=type(wrapper), connection=wrapper)
    except BaseException:
        connection.close()
        raise
    return connection
