"""A framework's project, whose own command runs ours with the project's settings."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:  # Importing it loads trio, which the subcommands that use a client do without.
    from actors._service.reloading import Source


class Project(ABC):
    """A framework passes this as click's `obj`. Flags and environment variables override it."""

    @abstractmethod
    def store(self) -> Any:
        """Return the store's URL, or a `Connector` that stands in for one."""

    @abstractmethod
    def options(self, from_file: dict[str, Any]) -> dict[str, Any]:
        """Return the config file's scheduler options, overridden by the project's."""

    @abstractmethod
    def source(self) -> "Source":
        """Return the source of the tasks that the project declares."""


def current_project() -> Project | None:
    context = click.get_current_context(silent=True)
    return context.find_object(Project) if context else None  # type: ignore[type-abstract]
