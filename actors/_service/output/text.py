"""Wording, and making text from users and their tasks safe to print."""

import re

import click

LONGEST_ERROR = 200

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def one_line(text: object) -> str:
    """With control characters as escapes, which a terminal shows and does not obey."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], str(text))


def lines(text: object) -> str:
    """Like `one_line`, but line breaks and tabs keep their meaning."""
    return "\n".join(one_line(line.expandtabs()) for line in re.split(r"\r?\n", str(text).rstrip()))


def stream(piece: str) -> str:
    """Like `lines`, for text that comes in pieces. A progress bar's returns become line breaks."""
    text = re.sub(r"\r\n?", "\n", piece)
    return _CONTROL.sub(lambda found: found[0] if found[0] in "\n\t" else one_line(found[0]), text)


def shortened(error: str) -> str:
    start = error.partition("\n")[0][:LONGEST_ERROR]
    return start if start == error else f"{start}..."


def say(message: str) -> None:
    click.echo(one_line(message))


def counted(count: int, noun: str) -> str:
    return f"{count or 'no'} {noun}{'' if count == 1 else 's'}"
