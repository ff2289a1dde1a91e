"""A program as a task."""

import os
import shlex
from collections.abc import Collection, Mapping, Sequence

import attrs

from actors._tasks.shell_words import names_program, unquoted, words
from actors._values import flag

StrPath = str | os.PathLike[str]


@attrs.frozen(init=False)
class Command:
    """A program as a task. Text is run by a shell, and a list is a program with its arguments.

    The program runs in `cwd`, and reads the text `stdin`. Its environment is the scheduler's, with
    `env_file` laid over that and `env` over both. `env_file` is read at each run, relative to
    `cwd`. A scheduler that runs as root can run the program as another `user`.

    `shell` may have options, as in `"bash -o pipefail"`. It defaults to the `SHELL` in `env` or
    `env_file`, and otherwise to `/bin/sh`.

    An exit status that is not in `ok_codes` fails the attempt. So does leaving a process in the
    background, unless `leave_running`. With `alert_on_output`, a run that succeeds but prints
    something raises an alert.
    """

    command: str | tuple[str, ...]
    cwd: str | None
    env: Mapping[str, str] | None = attrs.field(hash=False, repr=False)  # It may hold secrets.
    shell: str | None = None
    env_file: str | None = None
    ok_codes: tuple[int, ...] = (0,)
    stdin: str | None = attrs.field(default=None, repr=False)
    alert_on_output: bool = False
    leave_running: bool = False
    user: str | None = None

    def __init__(
        self,
        command: str | Sequence[StrPath],
        cwd: StrPath | None = None,
        env: Mapping[str, str] | None = None,
        *,
        shell: StrPath | None = None,
        env_file: StrPath | None = None,
        ok_codes: Collection[int] = (0,),
        stdin: str | None = None,
        alert_on_output: bool = False,
        leave_running: bool = False,
        user: str | None = None,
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
        if shell is not None and isinstance(checked, tuple):
            raise ValueError("a list is run by no shell: give the command as text, or no shell")
        self.__attrs_init__(
            checked,
            None if cwd is None else _text(cwd, "cwd"),
            env,
            None if shell is None else _shell(shell),
            None if env_file is None else _nonblank(env_file, "env_file"),
            _exit_codes(ok_codes),
            None if stdin is None else _text(stdin, "stdin"),
            flag(alert_on_output, "alert_on_output"),
            flag(leave_running, "leave_running"),
            None if user is None else _nonblank(user, "user"),
        )

    def __str__(self) -> str:
        return self.command if isinstance(self.command, str) else shlex.join(self.command)


def arguments_of(command: Command, of_env_file: Mapping[str, str] | None = None) -> Sequence[str]:
    """Return the program to start and its arguments. For text, the program is the shell."""
    if not isinstance(command.command, str):
        return command.command
    # The scheduler's own SHELL is ignored, since that is the login shell of whoever started it.
    named = {**(of_env_file or {}), **(command.env or {})}.get("SHELL") or "/bin/sh"
    return [*(shlex.split(command.shell) if command.shell else [named]), "-c", command.command]


def shell_advice(command: Command) -> str | None:
    """Return a hint if the command seems to be written for another shell than its own."""
    text = command.command
    if isinstance(text, str) and arguments_of(command)[0] == "/bin/sh" and "&>" in unquoted(text):
        return '/bin/sh may read &> as "in the background": set shell = "bash"'
    return None


def program_of(command: Command) -> str:
    """Return the name of the first program in the command, which is its task's default id."""
    parts = words(command.command) if isinstance(command.command, str) else command.command
    first = next(filter(names_program, parts), "command")
    return "".join(filter(str.isprintable, os.path.basename(first)))[:100] or "command"


def _text(value: object, option: str, wanted: str = "text") -> str:
    text = os.fspath(value) if isinstance(value, os.PathLike) else value
    if not isinstance(text, str):
        raise TypeError(f"{option} must be {wanted}, not {value!r}")
    if "\0" in text:
        raise ValueError(f"{option} must have no NUL character")
    return text


def _nonblank(value: object, option: str) -> str:
    if not (text := _text(value, option)).strip():
        raise ValueError(f"{option} is empty")
    return text


def _shell(value: object) -> str:
    text = _nonblank(value, "shell")
    try:
        parts = [text] if isinstance(value, os.PathLike) else shlex.split(text)
    except ValueError as error:
        raise ValueError(f"shell {text!r} cannot be split into words: {error}") from None
    if len(parts) > 1 and parts[-1] == "-c":  # `arguments_of` adds the -c.
        parts.pop()
    return shlex.join(parts)


def _exit_codes(codes: Collection[int]) -> tuple[int, ...]:
    if not isinstance(codes, Collection) or any(type(code) is not int for code in codes):
        raise TypeError(f"ok_codes must be a list of numbers, such as [0, 24], not {codes!r}")
    if not codes or not all(0 <= code <= 255 for code in codes):
        raise ValueError(f"ok_codes must have one or more of the numbers 0 to 255, not {codes!r}")
    return tuple(sorted(set(codes)))


def _variable(name: str) -> str:
    if not _text(name, "a name in env") or "=" in name:
        raise ValueError(f"{name!r} cannot be the name of an environment variable")
    return name
