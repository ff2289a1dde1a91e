"""The errors of steps and children, as they are saved and raised again."""

import contextlib
import json
from typing import Any

import msgspec

from actors._codec.packing import DURABLE
from actors._db.tables import StepRow
from actors._engine.children import ChildFailure
from actors._engine.history import as_record
from actors._errors import StepMismatch, TaskFailed
from actors._model.failure import describe
from actors._run.error_codec import dump_error, find_class, load_error

_OF_OS_ERROR = ("errno", "strerror", "filename", "filename2")


def dump_step_error(error: Exception) -> str:
    return json.dumps({"text": describe(error), **_dumped(error)})


def _dumped(error: BaseException) -> dict[str, Any]:
    attributes = dict(vars(error))
    if isinstance(error, OSError):  # These are not among its `vars`.
        attributes |= {name: value for name in _OF_OS_ERROR if (value := getattr(error, name))}
    packed = {name: text for name, value in attributes.items() if (text := _packed(value))}
    members = error.exceptions if isinstance(error, BaseExceptionGroup) else ()
    return {
        "alike": dump_error(error),
        "args": _packed(error.args),
        "attributes": packed,
        "is_whole": len(packed) == len(attributes),
        "members": list(map(_dumped, members)),
    }


def _packed(value: object) -> str | None:
    try:
        return str(DURABLE.pack({"value": value}, "error"))
    except (TypeError, ValueError):
        return None


def error_of(step: StepRow) -> BaseException:
    """Rebuild the error that a saved step or child ended with."""
    assert step.error is not None
    if not step.children:
        return _rebuilt(json.loads(step.error))
    failure = msgspec.json.decode(step.error, type=ChildFailure)
    if failure.mismatched:
        return StepMismatch(f"its child {failure.text}")
    return TaskFailed(failure.text, as_record(failure.run) if failure.run else None)


def _rebuilt(stored: dict[str, Any]) -> BaseException:
    """Use the original class if its text comes out the same, and otherwise a subclass."""
    alike = stored["alike"]
    error = load_error(alike, (), list(map(_rebuilt, stored["members"])))
    kind: Any = find_class(*alike["classes"][0])
    with contextlib.suppress(Exception):
        # A class of the user's may take other arguments than those that it passes on.
        exact = _filled(kind.__new__(kind), stored)
        if stored["is_whole"] and stored["args"] and str(exact) == str(error):
            return exact
    return _filled(error, stored)


def _filled(error: BaseException, stored: dict[str, Any]) -> BaseException:
    if stored["args"]:
        error.args = DURABLE.unpack(stored["args"])["value"]
    for name, text in stored["attributes"].items():
        object.__setattr__(error, name, DURABLE.unpack(text)["value"])
    return error
