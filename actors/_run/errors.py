"""Making sense of what users' code raises."""

import trio

_ASYNCIO_SIGNS = ("no running event loop", "no current event loop", "unrecognized yield message")


def own_error(error: BaseException) -> BaseException:
    """The user's own exception, without the groups and cancellations that nurseries add."""
    if isinstance(error, BaseExceptionGroup):
        error = error.split(trio.Cancelled)[1] or error
    while isinstance(error, BaseExceptionGroup) and len(error.exceptions) == 1:
        error = error.exceptions[0]
    return error


def is_interrupt(error: BaseException) -> bool:
    if isinstance(error, BaseExceptionGroup):
        return error.subgroup(KeyboardInterrupt) is not None
    return isinstance(error, KeyboardInterrupt)


def explained(error: BaseException) -> BaseException:
    if type(error) in (RuntimeError, TypeError) and any(s in str(error) for s in _ASYNCIO_SIGNS):
        advice = RuntimeError(
            "this task uses asyncio, but async tasks run on trio. Make it a plain `def` that "
            "calls asyncio.run(...), which then has a thread of its own, or use a library that "
            "supports trio, such as httpx or anyio"
        )
        advice.__cause__ = error
        return advice
    return error


def being_cancelled() -> bool:
    return trio.current_effective_deadline() == float("-inf")
