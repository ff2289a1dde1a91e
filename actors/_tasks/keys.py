"""The key of a job, such as `backup@20260101T023000Z.647a1b2c3d4e5.12`."""

import functools
import re
from datetime import datetime
from typing import NamedTuple

_KEY = re.compile(r"(?P<id>.*)@(?P<stamp>\d{5,8}T\d{6}Z)\.(?P<added>[0-9a-f]+)\.(?P<number>\d+)")


class JobId(NamedTuple):
    """What identifies a job, even among those of an earlier task that had the same id."""

    task_id: str
    added: int  # The task's serial number, which differs if the id is used again.
    number: int


def key_of(task_id: str, scheduled_for: datetime, added: int, number: int) -> str:
    return f"{task_id}@{_timestamp(scheduled_for)}.{added:x}.{number}"


@functools.lru_cache(maxsize=64)
def _timestamp(scheduled_for: datetime) -> str:
    # % is faster than strftime or an f-string.
    return "%d%02d%02dT%02d%02d%02dZ" % scheduled_for.timetuple()[:6]  # noqa: UP031


def parse_key(task_id: str, key: str) -> JobId:
    if not isinstance(key, str):
        raise TypeError(f"key must be text, such as run_now returns, not {key!r}")
    if not (parts := _KEY.fullmatch(key.strip())) or parts["id"] != task_id.lstrip():
        raise ValueError(f"{key!r} is not the key of a job of {task_id!r}")
    return JobId(task_id, int(parts["added"], 16), int(parts["number"]))
