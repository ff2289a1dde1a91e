"""One of Django's databases as the URL of a store."""

from collections.abc import Mapping
from pathlib import Path
from ssl import SSLContext
from typing import Any
from urllib.parse import quote, unquote, urlencode, urlsplit

_MYSQL_OPTIONS = ("connect_timeout", "read_default_file", "unix_socket")
_MYSQL_SSL = ("ca", "cert", "check_hostname", "key")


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
    query |= _mysql_tls(parameters)
    user, password, database = (
        quote(parameters.get(name, ""), safe="") for name in ("user", "password", "database")
    )
    host = parameters.get("host", "")
    address = f"[{host}]" if ":" in host else host
    port = f":{parameters['port']}" if "port" in parameters else ""
    return f"mysql://{user}:{password}@{address}{port}/{database}?{urlencode(query)}"


def _mysql_tls(parameters: Mapping[str, Any]) -> dict[str, object]:
    """Both drivers take `ssl`, and each has options of its own that begin with `ssl_`."""
    tls: dict[str, object] = {}
    if ssl := parameters.get("ssl"):
        if isinstance(ssl, SSLContext) or (isinstance(ssl, Mapping) and "capath" in ssl):
            raise ValueError(
                "the worker cannot check the server's certificate by an SSLContext or a capath: "
                "give OPTIONS['ssl'] a 'ca', or ACTORS a 'store'"
            )
        tls["ssl_mode"] = "REQUIRED"
        if isinstance(ssl, Mapping):
            tls |= {f"ssl_{name}": ssl[name] for name in _MYSQL_SSL if name in ssl}
    tls |= {name: value for name, value in parameters.items() if name.startswith("ssl_")}
    return {name: value for name, value in tls.items() if value is not None}
