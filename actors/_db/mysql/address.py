"""The URL of a MySQL or MariaDB store, as the arguments of PyMySQL."""

import contextlib
import os
from collections.abc import Callable
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

import pymysql
from pymysql.optionfile import Parser

from actors._db.callers.connector import Adjust, Connector

_FORM = (
    "Write mysql://user:password@host:port/database, "
    "with @, /, ?, # and % in the password percent-encoded"
)

_SSL_MODES = ("DISABLED", "PREFERRED", "REQUIRED", "VERIFY_CA", "VERIFY_IDENTITY")
"""The modes that MySQL's own client and mysqlclient accept."""


def _flag(text: str) -> bool:
    if (word := text.strip().lower()) not in ("true", "yes", "on", "1", "false", "no", "off", "0"):
        raise ValueError("true or false")
    return word in ("true", "yes", "on", "1")


def _seconds(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 < (seconds := float(text)) <= 86_400:
            return seconds
    raise ValueError("a positive number of seconds")


def _ssl_mode(text: str) -> str:
    if (mode := text.strip().upper()) not in _SSL_MODES:
        raise ValueError(f"one of {', '.join(_SSL_MODES)}")
    return mode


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


def connector_for(url: str) -> Connector:
    try:
        parts = urlsplit(url)
        port = parts.port
    except ValueError:
        parts = None  # Raise outside this block, since the error quotes a part of the URL.
    # A password with a bare / or ? is taken apart into the port, the database or the query.
    if parts is None or parts.fragment or "@" in parts.path + parts.query:
        raise ValueError(f"store is not a valid MySQL URL. {_FORM}")
    given: dict[str, Any] = dict(filter(None, map(_argument, parse_qsl(parts.query))))
    database = unquote(parts.path.strip("/"))
    if not (database or "read_default_file" in given):
        raise ValueError(f"a MySQL URL must name a database. {_FORM}")
    arguments = {
        "host": parts.hostname,
        "port": port or 0,
        "user": parts.username and unquote(parts.username),
        # PyMySQL would encode a `str` as Latin-1.
        "password": unquote(parts.password or "").encode(),
        "database": database,
        **{name: value for name, value in given.items() if not name.startswith("ssl_")},
    }

    def connect(adjust: Adjust) -> Any:
        return pymysql.connect(
            autocommit=True, program_name="actors", **adjust(arguments | _tls(given))
        )

    product = "MariaDB" if parts.scheme == "mariadb" else "MySQL"
    name = f"the {product} store {parts.netloc.rpartition('@')[2]}/{database}"
    return Connector("mysql", name, connect)


def _tls(given: dict[str, Any]) -> dict[str, Any]:
    """Return the TLS arguments for PyMySQL.

    They go into `ssl`, because any `ssl_...` argument makes PyMySQL drop an option file's
    certificates.
    """
    mode = given.get("ssl_mode") or _mode_in_option_file(given.get("read_default_file"))
    if given.get("ssl_disabled", mode == "DISABLED"):
        return {"ssl_disabled": True}
    ssl = {name: path for name in ("ca", "cert", "key") if (path := given.get(f"ssl_{name}"))}
    for name, path in ssl.items():
        if not os.access(path, os.R_OK):  # The errors of the module `ssl` name no file.
            raise OSError(f"its ssl_{name}, {path}, is missing or cannot be read")
    checks_name = given.get("ssl_verify_identity", mode == "VERIFY_IDENTITY")
    # With `None`, PyMySQL checks the certificate if the URL or the file names an authority.
    checks = checks_name or given.get("ssl_verify_cert", mode == "VERIFY_CA" or None)
    if not (ssl or checks or mode == "REQUIRED"):
        return {}
    if checks:
        # Without a `ca`, PyMySQL checks no host name. An empty one means the system's authorities.
        ssl.setdefault("ca", "")
    return {"ssl": ssl | {"check_hostname": checks_name, "verify_mode": checks}}


def _mode_in_option_file(path: str | None) -> str | None:
    """Read `ssl-mode` from an option file, since PyMySQL does not.

    `DISABLED` is ignored, so that it cannot override the certificates that a URL names.
    """
    if path is None:
        return None
    (options := Parser()).read(os.path.expanduser(path))
    if not options.has_option("client", "ssl-mode"):
        return None
    mode = options.get("client", "ssl-mode").upper()
    return None if mode == "DISABLED" else mode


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
