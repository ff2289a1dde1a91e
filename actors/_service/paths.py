"""The paths that users write in files and flags."""

import os
from pathlib import Path


def path_from(base: Path, path: str | os.PathLike[str]) -> Path:
    return Path(os.path.abspath(base / os.path.expanduser(path)))


def sqlite_file(store: object, base: Path = Path()) -> Path | None:
    """Return the file that a SQLite URL names, or `None` for any other store."""
    if not isinstance(store, str):
        return None
    scheme, _, file = store.strip().partition(":///")
    if scheme.lower().partition("+")[0] != "sqlite" or file in ("", ":memory:"):
        return None
    return path_from(base, file)
