"""One of Django's databases as the URL of a store."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote, urlencode, urlsplit

_MYSQL_OPTIONS = ("connect_timeout", "read_default_file", "unix_socket")
_MYSQL_SSL = ("ca", "cert", "key")


def url_of(connection: Any) -> str:
    """It follows the connection's settings of the moment, which in tests name the test database."""
    match connection.vendor:
        case "sqlite":
            return _sqlite(connection)
        case "postgresql":
            return _postgres(connection.get_connection_params(), connection.settings_dict)
        case "mysql":
            return _mysql(connection.get_connection_params())
    raise ValueError(
        "tasks can be kept in SQLite, PostgreSQL, MySQL or MariaDB, "
        f"but the database {connection.alias!r} is {connection.vendor}"
    )


def _sqlite(connection: Any) -> str:
    if connection.is_in_memory_db():
        raise ValueError(
            f"the database {connection.alias!r} is in memory, where the command cannot reach it. "
            "In a test, use actors.django.client and actors.testing.run_due"
        )
    name = str(connection.settings_dict["NAME"])
    path = unquote(urlsplit(name).path) if name.startswith("file:") else name
    return f"sqlite:///{Path(path).absolute()}"


def _postgres(parameters: Mapping[str, Any], database: Mapping[str, Any]) -> str:
    # The rest are the driver's own, such as its cursor class.
    given = {
        name: value
        for name, value in parameters.items()
        if isinstance(value, str | int | Path) and name != "prepare_threshold"
    }
    if role := database["OPTIONS"].get("assume_role"):
        escaped = role.replace("\\", "\\\\").replace(" ", "\\ ")
        given["options"] = f"{given.get('options', '')} -c role={escaped}".strip()
    return f"postgresql://?{urlencode(given, quote_via=quote)}"


def _mysql(parameters: Mapping[str, Any]) -> str:
    query = {name: value for name, value in parameters.items() if name in _MYSQL_OPTIONS}
    if isinstance(ssl := parameters.get("ssl"), Mapping):
        query |= {f"ssl_{name}": ssl[name] for name in _MYSQL_SSL if name in ssl}
    query |= {  # as PyMySQL spells them
        name: value
        for name, value in parameters.items()
        if name.startswith("ssl_") and name != "ssl_mode"
    }
    match parameters.get("ssl_mode", "").upper():  # as mysqlclient does
        case "DISABLED":
            query["ssl_disabled"] = True
        case "REQUIRED" | "VERIFY_CA" | "VERIFY_IDENTITY" as mode:
            if "ssl_ca" not in query:
                raise ValueError(
                    f"with the ssl_mode {mode}, the worker needs OPTIONS['ssl']['ca'] as well"
                )
            query["ssl_verify_identity"] = mode == "VERIFY_IDENTITY"
    user, password, database = (
        quote(parameters.get(name, ""), safe="") for name in ("user", "password", "database")
    )
    host = parameters.get("host", "")
    address = f"[{host}]" if ":" in host else host
    port = f":{parameters['port']}" if "port" in parameters else ""
    return f"mysql://{user}:{password}@{address}{port}/{database}?{urlencode(query)}"
