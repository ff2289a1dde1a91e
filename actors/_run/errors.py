"""Making sense of what users' code raises."""

import trio

from actors._errors import Snooze, leaves
from actors._loops.bridge import Loop

_WRONG_LOOP = {
    Loop.TRIO: (
        ("no running event loop", "no current event loop", "unrecognized yield message"),
        "this task uses asyncio, but its scheduler runs async tasks on trio. Open the scheduler "
        'from asyncio code, or pass loop="asyncio" (actors run --loop asyncio), or make the task '
        "a plain `def` that calls asyncio.run(...)",
    ),
    Loop.ASYNCIO: (
        ("must be called from async context", "Task got bad yield"),
        "this task uses trio, but its scheduler runs async tasks on asyncio. Open the scheduler "
        'from trio code, or pass loop="trio" (actors run --loop trio), or make the task a plain '
        "`def` that calls trio.run(...)",
    ),
}
"""For each loop: the errors that the other loop's functions raise on it, and our advice."""


class CutOff(BaseException):
    """Raised from a durable call in a thread, once the run has been told to end."""


def own_error(error: BaseException) -> BaseException:
    """The user's own exception, without the groups and cancellations that nurseries add."""
    if isinstance(error, BaseExceptionGroup):
        error = error.split(trio.Cancelled)[1] or error
    if isinstance(error, BaseExceptionGroup):  # A real error counts for more than a snooze.
        snoozes = (each for each in leaves(error) if isinstance(each, Snooze))
        error = error.split(Snooze)[1] or max(snoozes, key=lambda snooze: snooze.delay)
    while isinstance(error, BaseExceptionGroup) and len(error.exceptions) == 1:
        error = error.exceptions[0]
    return error


def is_interrupt(error: BaseException) -> bool:
    if isinstance(error, BaseExceptionGroup):
        return error.subgroup(KeyboardInterrupt) is not None
    return isinstance(error, KeyboardInterrupt)


def explained(error: BaseException, loop: Loop) -> BaseException:
    """Return the error, or one with advice if the task was written for the other loop."""
    signs, advice = _WRONG_LOOP[loop]
    if type(error) in (RuntimeError, TypeError) and any(sign in str(error) for sign in signs):
        explanation = RuntimeError(advice)
        explanation.__cause__ = error
        return explanation
    return error


def being_cancelled() -> bool:
    return trio.current_effective_deadline() == float("-inf")
