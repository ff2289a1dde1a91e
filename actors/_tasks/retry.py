"""Whether a failed attempt is tried again, and when."""

import math
from datetime import timedelta

import attrs

from actors._values import Duration, duration, integer

ErrorTypes = type[BaseException] | tuple[type[BaseException], ...]


@attrs.frozen(init=False)
class Retry:
    """Allow up to `retries` more attempts after errors of the types `on`.

    Retry n waits `delay * factor**(n-1)` seconds, but at most `max_delay`. The wait is then made
    longer or shorter by a random share of up to `jitter`. An exception group is retried if `on`
    covers all its errors.
    """

    retries: int
    delay: float
    factor: float
    max_delay: float
    jitter: float
    on: ErrorTypes

    def __init__(
        self,
        retries: int,
        delay: Duration = 1,
        factor: float = 2,
        max_delay: Duration = 300,
        jitter: float = 0.25,
        on: ErrorTypes = Exception,
    ) -> None:
        for kind in on if isinstance(on, tuple) else (on,):
            if not (isinstance(kind, type) and issubclass(kind, BaseException)):
                raise TypeError(f"on must be an exception class or a tuple of them, not {on!r}")
        self.__attrs_init__(
            integer(retries, "retries", 0),
            duration(delay, "delay", zero=True).total_seconds(),
            _number(factor, "factor", 1, 1000),
            duration(max_delay, "max_delay", zero=True).total_seconds(),
            _number(jitter, "jitter", 0, 1),
            on,
        )


def retry_delay(
    retry: Retry, spent: int, error: BaseException, jitter_sample: float
) -> timedelta | None:
    """Return the wait before the next attempt, or `None` to give up.

    `spent` is the number of retries so far, and `jitter_sample` a random number from -1 to 1.
    """
    if spent >= retry.retries or not _is_covered(error, retry.on):
        return None
    try:
        seconds = retry.delay * retry.factor**spent
    except OverflowError:
        seconds = math.inf if retry.delay else 0
    return timedelta(seconds=min(seconds, retry.max_delay) * (1 + retry.jitter * jitter_sample))


def _is_covered(error: BaseException, on: ErrorTypes) -> bool:
    """The default of `Exception` stands for every failure, including a call of sys.exit()."""
    if on is Exception or isinstance(error, on):
        return True
    return isinstance(error, BaseExceptionGroup) and all(
        _is_covered(each, on) for each in error.exceptions
    )


def _number(value: float, option: str, least: float, most: float) -> float:
    if not isinstance(value, int | float) or isinstance(value, bool):
        raise TypeError(f"{option} must be a number, not {value!r}")
    if not least <= value <= most:
        raise ValueError(f"{option} must be from {least} to {most}, not {value!r}")
    return float(value)
