"""Reports as JSON: instants are ISO 8601, durations are seconds, and a report is its fields."""

import base64
from datetime import date, timedelta
from typing import Any

import attrs

from actors._schedules import Schedule
from actors._tasks.retry import Retry


def fields(report: Any) -> dict[str, Any]:
    return attrs.asdict(report, recurse=False)


def plain(value: object) -> object:
    """Convert a value that JSON lacks. This is the `default` function of a JSON encoder."""
    match value:
        case date():
            return value.isoformat()
        case timedelta():
            return value.total_seconds()
        case bytes():
            return base64.b64encode(value).decode()
        case Retry():
            errors = value.on if isinstance(value.on, tuple) else (value.on,)
            return fields(value) | {"on": [kind.__name__ for kind in errors]}
    if attrs.has(type(value)) and not isinstance(value, Schedule):
        return fields(value)
    return str(value)
