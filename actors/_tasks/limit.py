"""A limit that is counted in the store, and so over all nodes."""

import functools
from datetime import timedelta

import attrs

from actors import _values as values

MAX_LIMITS = 20
"""The most limits that one task can have."""


@attrs.frozen(init=False)
class Limit:
    """A limit on how many runs are under way, or on how often they start, over all nodes.

    `concurrency` is the most runs at once. `rate` is the most starts in a span of time, such as
    `"100/m"` or `"5/10s"`. Tasks whose limits have the same `name` share one count. `per` names a
    key of the tasks' `data`, and gives each value of that key a count of its own.
    """

    name: str
    concurrency: int | None
    rate: str | None
    per: str | None

    def __init__(
        self,
        name: str,
        concurrency: int | None = None,
        rate: str | None = None,
        per: str | None = None,
    ) -> None:
        values.name(name, "a limit's name")
        if concurrency is None and rate is None:
            raise ValueError(f"the limit {name!r} needs concurrency=..., rate=... or both")
        if rate is not None:
            if not isinstance(rate, str):
                raise TypeError(f"rate must be text such as '100/m' or '5/10s', not {rate!r}")
            parse_rate(rate)
        self.__attrs_init__(
            name,
            None if concurrency is None else values.integer(concurrency, "concurrency", 1),
            rate and "".join(rate.lower().split()),
            None if per is None else values.name(per, "per"),
        )


@functools.lru_cache(maxsize=256)
def parse_rate(rate: str) -> tuple[int, timedelta]:
    """Return the count and the span of a rate such as "5/10s"."""
    count, _, span = "".join(rate.lower().split()).partition("/")
    if span.isalpha():
        span = f"1{span}"
    try:
        if not span[-1:].isalpha() or rate.rstrip().endswith("M"):  # "M" may mean a month.
            raise ValueError
        return values.integer(int(count), "rate", 1), values.duration(span, "rate")
    except ValueError:
        raise ValueError(
            "rate must be a count of starts and a span of time in s, m, h, d or w, "
            f"such as '100/m' or '5/10s', not {rate!r}"
        ) from None


def checked_limits(value: object, option: str) -> tuple[Limit, ...]:
    if value is None:
        return ()
    if isinstance(value, Limit):
        return (value,)
    if not (isinstance(value, list | tuple) and all(isinstance(each, Limit) for each in value)):
        raise TypeError(f"{option} must be a Limit(...) or a list of them, not {value!r}")
    if len(value) > MAX_LIMITS:
        raise ValueError(f"a task can have at most {MAX_LIMITS} limits, not {len(value)}")
    return tuple(value)
