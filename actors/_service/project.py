"""A framework's project, whose own command runs ours with the project's settings."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:  # It imports trio, which the commands of a client do without.
    from actors._service.reloading import Source


class Project(ABC):
    """It is given to the command as click's `obj`. Flags and variables still win over it."""

    @abstractmethod
    def store(self) -> Any:
        """A URL, or a `Connector` that stands in for one."""

    @abstractmethod
    def options(self, of_file: dict[str, Any]) -> dict[str, Any]:
        """The scheduler's options: those of the config file, overridden by the project's."""

    @abstractmethod
    def source(self) -> "Source":
        """The source of the tasks that the project declares."""


def current_project() -> Project | None:
    context = click.get_current_context(silent=True)
    return context.find_object(Project) if context else None  # type: ignore[type-abstract]
