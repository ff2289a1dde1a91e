"""Making text from users and their tasks safe and short enough to print."""

import re
from pathlib import Path

import actors

MAX_ERROR_LENGTH = 200

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")

_PACKAGE = re.escape(str(Path(actors.__file__).parent))
_STANDARD_LIBRARY = re.escape(str(Path(re.__file__).parent.parent))
_USERS_FRAME = re.compile(rf'^[ |]*File "(?!{_STANDARD_LIBRARY}/(?!site-packages/))', re.M)
_OUR_FRAME = re.compile(
    rf'^([ |]*)File "(?:{_PACKAGE}|.*/site-packages/(?:actors|trio|outcome))/.*\n(?:\1  .*\n)*',
    re.M,
)


def one_line(text: object) -> str:
    """Escape all control characters, so that a terminal shows them instead of obeying them."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], str(text))


def lines(text: object) -> str:
    """Like `one_line`, but line breaks and tabs keep their meaning."""
    return "\n".join(one_line(line.expandtabs()) for line in re.split(r"\r?\n", str(text).rstrip()))


def stream(piece: str) -> str:
    """Like `lines`, for text that comes in pieces. A progress bar's returns become line breaks."""
    text = re.sub(r"\r\n?", "\n", piece)
    return _CONTROL.sub(lambda found: found[0] if found[0] in "\n\t" else one_line(found[0]), text)


def shortened(error: str) -> str:
    """Return the start of the error's first line."""
    start = error.partition("\n")[0][:MAX_ERROR_LENGTH]
    return start if start == error else f"{start}..."


def counted(count: int, noun: str) -> str:
    return f"{count or 'no'} {noun}{'' if count == 1 else 's'}"


def users_part(traceback: str) -> str | None:
    """Return the traceback without the scheduler's frames, or `None` if none is the user's."""
    rest = _OUR_FRAME.sub("", traceback)
    return rest if _USERS_FRAME.search(rest) else None
