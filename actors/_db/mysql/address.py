"""The URL of a MySQL or MariaDB store, as the arguments of PyMySQL."""

import contextlib
import os
from collections.abc import Callable
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

_FORM = (
    "Write mysql://user:password@host:port/database, "
    "with @, /, ?, # and % in the password percent-encoded"
)


_SSL_MODES: dict[str, dict[str, object]] = {
    "DISABLED": {"ssl_disabled": True},
    "PREFERRED": {},
    "REQUIRED": {"ssl": {"verify_mode": False}},
    "VERIFY_CA": {"ssl_verify_cert": True},
    "VERIFY_IDENTITY": {"ssl_verify_identity": True},
}
"""Those of MySQL's own client and of mysqlclient, as PyMySQL has to be told them."""


def _flag(text: str) -> bool:
    if (word := text.strip().lower()) not in ("true", "yes", "on", "1", "false", "no", "off", "0"):
        raise ValueError("true or false")
    return word in ("true", "yes", "on", "1")


def _seconds(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 < (seconds := float(text)) <= 86_400:
            return seconds
    raise ValueError("a positive number of seconds")


def _ssl_mode(text: str) -> dict[str, object]:
    if (mode := text.strip().upper()) not in _SSL_MODES:
        raise ValueError(f"one of {', '.join(_SSL_MODES)}")
    return _SSL_MODES[mode]


_PARAMETERS: dict[str, Callable[[str], object]] = {
    "connect_timeout": _seconds,
    "read_default_file": str,
    "read_timeout": _seconds,
    "ssl_ca": str,
    "ssl_cert": str,
    "ssl_disabled": _flag,
    "ssl_key": str,
    "ssl_mode": _ssl_mode,
    "ssl_verify_cert": _flag,
    "ssl_verify_identity": _flag,
    "unix_socket": str,
    "write_timeout": _seconds,
}
_SYNONYMS = {"ssl_check_hostname": "ssl_verify_identity", "ssl-mode": "ssl_mode"}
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
        given: dict[str, Any] = dict(filter(None, map(_argument, parse_qsl(parts.query))))
        database = unquote(parts.path.strip("/"))
        if not (database or "read_default_file" in given):
            raise ValueError(f"a MySQL URL must name a database. {_FORM}")
        self.arguments: dict[str, Any] = {
            "host": parts.hostname,
            "port": port or 0,
            "user": parts.username and unquote(parts.username),
            "password": unquote(parts.password or "").encode(),  # or PyMySQL takes it for Latin-1
            "database": database,
            **given.pop("ssl_mode", {}),
            **given,
        }
        if "ssl_ca" in self.arguments:  # PyMySQL would take the file, and check nothing against it
            self.arguments.setdefault("ssl_verify_cert", True)
        if self.arguments.get("ssl_verify_identity"):
            self.arguments["ssl_verify_cert"] = True
            # With no file PyMySQL checks no name. An empty one stands for the system's authorities.
            self.arguments.setdefault("ssl_ca", "")
        product = "MariaDB" if parts.scheme == "mariadb" else "MySQL"
        self.name = f"the {product} store {parts.netloc.rpartition('@')[2]}/{database}"

    def __repr__(self) -> str:
        return f"<{self.name}>"

    def check_files(self) -> None:
        """The errors of `ssl` name no file."""
        for name in ("ssl_ca", "ssl_cert", "ssl_key"):
            if (path := self.arguments.get(name)) and not os.access(path, os.R_OK):
                raise OSError(f"its {name}, {path}, is missing or cannot be read")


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
    except ValueError as expected:
        raise ValueError(f"{name} in a MySQL URL must be {expected}, not {text!r}") from None
