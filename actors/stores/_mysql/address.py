"""The URL of a MySQL or MariaDB store, as the arguments of PyMySQL."""

from collections.abc import Callable
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

_FORM = (
    "Write mysql://user:password@host:port/database, "
    "with @, /, ?, # and % in the password percent-encoded"
)


def _flag(text: str) -> bool:
    if (word := text.strip().lower()) not in ("true", "yes", "on", "1", "false", "no", "off", "0"):
        raise ValueError
    return word in ("true", "yes", "on", "1")


def _seconds(text: str) -> float:
    if not 0 < (seconds := float(text)) <= 86_400:
        raise ValueError
    return seconds


_PARAMETERS: dict[str, Callable[[str], object]] = {
    "connect_timeout": _seconds,
    "read_default_file": str,
    "read_timeout": _seconds,
    "ssl_ca": str,
    "ssl_cert": str,
    "ssl_disabled": _flag,
    "ssl_key": str,
    "ssl_verify_cert": _flag,
    "ssl_verify_identity": _flag,
    "unix_socket": str,
    "write_timeout": _seconds,
}
_SYNONYMS = {"ssl_check_hostname": "ssl_verify_identity"}  # SQLAlchemy's
_IGNORED = ("binary_prefix", "charset", "collation", "use_unicode")
"""An application's URL may have these, and they make no difference to a store."""


class Address:
    """Where the server is. Nothing that this shows holds the password."""

    def __init__(self, url: str) -> None:
        try:
            parts = urlsplit(url)
            port = parts.port
        except ValueError:
            parts = None  # not chained: the error quotes a part of the URL
        # A password with a bare / or ? is taken apart into the port, the database or the query.
        if parts is None or parts.fragment or "@" in parts.path + parts.query:
            raise ValueError(f"store is not a valid MySQL URL. {_FORM}")
        if not (database := unquote(parts.path.strip("/"))):
            raise ValueError(f"a MySQL URL must name a database. {_FORM}")
        self.arguments: dict[str, Any] = {
            "host": parts.hostname,
            "port": port or 0,
            "user": parts.username and unquote(parts.username),
            "password": unquote(parts.password or "").encode(),  # or PyMySQL takes it for Latin-1
            "database": database,
            **dict(filter(None, map(_argument, parse_qsl(parts.query)))),
        }
        if "ssl_ca" in self.arguments:  # PyMySQL would take the file, and check nothing against it
            self.arguments.setdefault("ssl_verify_cert", True)
        product = "MariaDB" if parts.scheme == "mariadb" else "MySQL"
        self.name = f"the {product} store {parts.netloc.rpartition('@')[2]}/{database}"

    def __repr__(self) -> str:
        return f"<{self.name}>"


def _argument(parameter: tuple[str, str]) -> tuple[str, object] | None:
    name, text = parameter
    if (name := _SYNONYMS.get(name.lower(), name.lower())) in _IGNORED:
        return None
    if name not in _PARAMETERS:
        raise ValueError(
            f"a MySQL URL has no parameter {name!r}. It takes {', '.join(_PARAMETERS)}"
        )
    try:
        return name, _PARAMETERS[name](text)
    except ValueError:
        kind = "true or false" if _PARAMETERS[name] is _flag else "a positive number of seconds"
        raise ValueError(f"{name} in a MySQL URL must be {kind}, not {text!r}") from None
