"""An exception as text that any store can keep."""

import gc
import os
import traceback
from pathlib import Path

from actors._errors import chain_of, leaves

MAX_ERROR_LENGTH = 2_000
MAX_TRACEBACK_LENGTH = 20_000

_PACKAGE = f"{Path(__file__).parents[1]}{os.sep}"


def describe(error: BaseException) -> str:
    """Return a line such as "ValueError: bad input". For a group, name the errors in it."""
    if type(error).__name__ in ("ExceptionGroup", "BaseExceptionGroup"):
        first, *others = map(describe, leaves(error))
        distinct = [each for each in dict.fromkeys(others) if each != first][:3]
        more = f" (and {len(others)} more{': ' * bool(distinct)}{'; '.join(distinct)})"
        return storable(first + more * bool(others), MAX_ERROR_LENGTH)
    try:
        message = str(error)
    except (Exception, SystemExit):
        message = "(its message cannot be read)"
    name = type(error).__name__
    return storable(f"{name}: {message}" if message else name, MAX_ERROR_LENGTH)


def trace(error: BaseException) -> str:
    """Format the traceback, without the frames of this package that lead to the task's code."""
    first = error.__traceback__
    while first is not None and first.tb_frame.f_code.co_filename.startswith(_PACKAGE):
        first = first.tb_next
    try:
        lines = traceback.format_exception(None, error, first)
    except (Exception, SystemExit):  # Formatting reads the error's attributes, which may raise.
        lines = [*traceback.format_tb(first), describe(error)]
    return storable("".join(lines), MAX_TRACEBACK_LENGTH)


def storable(text: str, longest: int) -> str:
    """Cut the middle out of text that is too long, and escape what databases refuse."""
    if len(text) > longest:
        text = f"{text[: longest // 2]} [...] {text[-longest // 2 :]}"
    return text.encode(errors="backslashreplace").decode().replace("\0", "\\x00")


def release_locals(error: BaseException) -> None:
    """Free the failed run's local variables, however long a listener or a log keeps `error`."""
    for current in chain_of(error):
        for frame, _ in traceback.walk_tb(current.__traceback__):
            # Only a frame that has ended owns its contents. Clearing that of a suspended
            # coroutine, as traceback.clear_frames would, closes the coroutine.
            if any(owned is frame.f_code for owned in gc.get_referents(frame)):
                frame.clear()
