"""The errors of steps and children, as they are saved and raised again."""

import contextlib
import json
from typing import Any

import msgspec

from actors._codec.packing import DURABLE
from actors._db.tables import StepRow
from actors._engine.children import ChildFailure
from actors._engine.history import as_record
from actors._errors import TaskFailed
from actors._model.failure import describe
from actors._run.sent_errors import dump_error, find_class, load_error


def dump_step_error(error: Exception) -> str:
    stored = {"text": describe(error), "alike": dump_error(error)}
    for name, values in (("args", {"args": error.args}), ("attributes", vars(error))):
        with contextlib.suppress(TypeError, ValueError):  # A replay then has only its text.
            stored[name] = DURABLE.pack(values, name)
    return json.dumps(stored)


def error_of(step: StepRow) -> BaseException:
    assert step.error is not None
    if step.children:
        failure = msgspec.json.decode(step.error, type=ChildFailure)
        return TaskFailed(failure.text, as_record(failure.run) if failure.run else None)
    stored = json.loads(step.error)
    kind: Any = find_class(*stored["alike"]["classes"][0])
    if kind is not None and not stored["alike"]["members"]:
        args = DURABLE.unpack(stored.get("args")).get("args", (stored["alike"]["message"],))
        with contextlib.suppress(Exception):
            # A class of the user's may take other arguments than those that it passes on.
            error: BaseException = (
                kind(*args) if kind.__module__ == "builtins" else kind.__new__(kind)
            )
            error.args = args
            vars(error).update(DURABLE.unpack(stored.get("attributes")))
            return error
    return load_error(stored["alike"], ())
