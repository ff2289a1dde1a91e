"""Where the config file and the store are: by a flag, a variable, the file or the default."""

from pathlib import Path
from typing import Any

import attrs

from actors._service.config.file import DEFAULT_CONFIG, TOP_KEYS, path_from, read_toml, store_from
from actors._service.problems import ConfigError, Problem
from actors._values import suggestion


@attrs.frozen
class Location:
    config: Path | None
    base: Path
    """The folder of the default paths, so that `--config` finds the same store from anywhere."""

    @classmethod
    def of(cls, config: str | None) -> "Location":
        path = path_from(Path(), config or DEFAULT_CONFIG)
        return cls(path if config or path.is_symlink() or path.exists() else None, path.parent)

    @property
    def default_store_file(self) -> Path:
        return self.base / "actors.db"

    @property
    def default_store(self) -> str:
        return f"sqlite:///{self.default_store_file}"

    def store(self) -> str:
        """A mistake elsewhere in the file must not keep an operator from pausing a task."""
        if self.config is None:
            return self.default_store
        content = self._content()
        if "store" not in content:
            _refuse_mistyped_store(self.config, content)
            return self.default_store
        try:
            return store_from(self.base, content["store"])
        except TypeError as error:
            raise ConfigError([Problem(self.config, str(error))]) from None

    def setting(self, key: str) -> str | None:
        """A top-level key that takes text."""
        return value if isinstance(value := self._content().get(key), str) else None

    def _content(self) -> dict[str, Any]:
        return read_toml(self.config, may_be_empty=True) if self.config else {}


def _refuse_mistyped_store(config: Path, content: dict[str, Any]) -> None:
    for key in content.keys() - TOP_KEYS:
        if advice := suggestion(key.lower(), ["store"]):
            raise ConfigError([Problem(config, f"{key}: unknown key.{advice}")])
