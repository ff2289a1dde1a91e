"""Which files are task files, and what their modules are called."""

import importlib.util
import re
import sys
from pathlib import Path

DEFAULT_FOLDER = "schedules"
DEFAULT_PREFIX = "schedule"

_SPELT_OUT = {".": "dot", "-": "dash", " ": "space"}


def task_files(folder: Path, prefix: str) -> list[Path]:
    return sorted(
        path
        for path in folder.iterdir()
        if path.suffix.lower() == ".py"
        and path.name.casefold().startswith(prefix.casefold())
        and not path.name.startswith((".", "__"))
        and not path.is_dir()
    )


def module_name(path: Path) -> str:
    """The file's name as an identifier, with underscores added if another module has that name."""
    name = re.sub(r".", lambda found: _spelt(found[0]), path.stem, flags=re.S)
    name = name if name.isidentifier() else f"_{name}"
    while _is_taken(name, path):
        name += "_"
    return name


def _is_same_file(one: str | None, other: Path) -> bool:
    return one is not None and Path(one).resolve() == other.resolve()


def _spelt(character: str) -> str:
    if f"_{character}".isidentifier():
        return character
    return f"_{_SPELT_OUT.get(character, f'u{ord(character):x}')}_"


def _is_taken(name: str, path: Path) -> bool:
    if name in sys.stdlib_module_names:
        return True
    if name in sys.modules:
        return not _is_same_file(getattr(sys.modules[name], "__file__", None), path)
    spec = importlib.util.find_spec(name)
    return spec is not None and spec.has_location and not _is_same_file(spec.origin, path)
