"""A program as a task."""

import os
import shlex
from collections.abc import Mapping, Sequence

import attrs

Path = str | os.PathLike[str]


@attrs.frozen(init=False)
class Command:
    """Text is run by the shell; a list is a program and its arguments.

    `env` is laid over the scheduler's environment. Any exit status but 0 fails the attempt.
    """

    command: str | tuple[str, ...]
    cwd: str | None
    env: Mapping[str, str] | None = attrs.field(hash=False, repr=False)  # it may hold secrets

    def __init__(
        self,
        command: str | Sequence[Path],
        cwd: Path | None = None,
        env: Mapping[str, str] | None = None,
    ) -> None:
        if isinstance(command, list | tuple):
            checked: str | tuple[str, ...] = tuple(_text(word, "command") for word in command)
        else:
            checked = _text(command, "command", "text for the shell, or a list of arguments")
        if not "".join(checked[:1] if isinstance(checked, tuple) else checked).strip():
            raise ValueError(f"command is empty: {command!r}")
        if env is not None:
            if not isinstance(env, Mapping):
                raise TypeError(f"env must be a dict of text, not a {type(env).__name__}")
            env = {_variable(name): _text(value, f"env[{name!r}]") for name, value in env.items()}
        self.__attrs_init__(checked, None if cwd is None else _text(cwd, "cwd"), env)

    def __str__(self) -> str:
        return self.command if isinstance(self.command, str) else shlex.join(self.command)


def program_of(command: Command) -> str:
    """The name of the program that it begins with."""
    words = command.command.split() if isinstance(command.command, str) else command.command
    first = next((word for word in words if "=" not in word), "command")
    return "".join(filter(str.isprintable, os.path.basename(first)))[:100] or "command"


def _text(value: object, option: str, wanted: str = "text") -> str:
    text = os.fspath(value) if isinstance(value, os.PathLike) else value
    if not isinstance(text, str):
        raise TypeError(f"{option} must be {wanted}, not {value!r}")
    if "\0" in text:
        raise ValueError(f"{option} must have no NUL character")
    return text


def _variable(name: str) -> str:
    if not _text(name, "a name in env") or "=" in name:
        raise ValueError(f"{name!r} cannot be the name of an environment variable")
    return name
