"""Matching each durable call with the step that an earlier run has saved for it.

A call is identified by its function and its arguments, and not by its place in the code.
"""

import json
import reprlib
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from types import FunctionType
from typing import Any, NamedTuple

from actors._codec.flattening import Flattener
from actors._codec.values import MAX_BYTES, tagged
from actors._db.tables import StepKind, StepRow
from actors._engine.routes import digest
from actors._errors import StepMismatch
from actors._tasks.addresses import actor_of
from actors._tasks.calls import bind
from actors._tasks.code import Code, code_of
from actors._tasks.definition import define
from actors._tasks.names import name_of, stored_name
from actors._tasks.options import Options

MAX_STEPS = 100_000
SHOWN_LENGTH = 300

_SCALARS = (str, int, float, bool, bytes, type(None))
"""Equal scalars may be one object, so identity cannot show that one came from `shared`."""


class Invocation(NamedTuple):
    """The function and the arguments of a step, a child or an undo."""

    code: Code
    data: dict[str, Any]
    text: str  # The arguments as JSON, which is the same for equal arguments.
    task: Any = None  # A child as it was passed. For a method, that includes the actor.

    @property
    def options(self) -> Options:
        return define(self.code, {}, schedule=True, data=True).options


class Invocations:
    """Builds invocations. The task's instance and the values of `shared` are stored by name."""

    def __init__(self, shared: Mapping[str, object], instance: object) -> None:
        self._names = {
            id(value): tagged("shared", name)
            for name, value in shared.items()
            if type(value) not in _SCALARS
        }
        if instance is not None:
            self._names[id(instance)] = tagged("task", "")

    def step(
        self, function: Any, args: Sequence[object], kwargs: Mapping[str, object]
    ) -> Invocation:
        owner = getattr(function, "__self__", None)
        if isinstance(owner, type):  # Subclasses share the name of a class method.
            data = bind(code := code_of(function), args, kwargs)
            return Invocation(code, data, self._text(code, data | {"": name_of(owner)}))
        if id(owner) not in self._names:
            _require_name(function)
        elif hasattr(function, "__func__"):
            function, args = function.__func__, (owner, *args)
        if (code := code_of(function)).is_class or code.is_command or code.owner:
            raise TypeError(f"a step is a function: run {code.short_name} with ctx.call")
        data = bind(code, args, kwargs)
        return Invocation(
            code, data, self._text(code, data | {"": owner} if id(owner) in self._names else data)
        )

    def child(self, task: Any, args: Sequence[object], kwargs: Mapping[str, object]) -> Invocation:
        """Identify a child. It may run on another node, so it cannot use this run's instance."""
        code = code_of(task)
        if not (code.is_command or code.is_class or code.owner):
            if id(getattr(task, "__self__", None)) in self._names:
                raise TypeError(
                    f"{task.__qualname__} would run as a job of its own, without this instance: "
                    "pass a function, or a method of an address from Task.at"
                )
            _require_name(code.target)
        data = bind(code, args, kwargs)
        subject = str(code.target) if code.is_command else actor_of(task)
        text = self._text(code, data | {"": subject} if subject else data)
        return Invocation(code, data, text, task if code.owner else code.target)

    def _text(self, code: Code, data: Mapping[str, object]) -> str:
        flattener, room, plain = Flattener(), [MAX_BYTES], {}
        for name, value in data.items():
            try:
                plain[name] = self._names.get(id(value)) or flattener.plain(value, (name,), room)
            except (TypeError, ValueError) as error:
                raise type(error)(
                    f"{code.short_name}() is matched by its arguments when the job goes on, so "
                    f"they must be storable: {error}"
                ) from None
        return json.dumps(plain, sort_keys=True)


def digest_of(kind: str, name: str, text: str) -> int:
    return digest(f"{kind} {name} {text}")


def shown(text: str) -> str:
    return text if len(text) <= SHOWN_LENGTH else f"{text[:SHOWN_LENGTH]}..."


def _require_name(function: Any) -> None:
    """Raise unless its name identifies the function, as it does if a local one captures nothing."""
    if type(function) is FunctionType and not function.__closure__ and "<" not in function.__name__:
        return
    try:
        stored_name(function)
    except ValueError:
        name = getattr(function, "__qualname__", None) or reprlib.repr(function)
        raise TypeError(
            f"{name} cannot be told from others when the job goes on. Pass a "
            "named function and its arguments, and not a lambda, a closure, a partial or a method "
            "of an object other than the task or a value of ctx.shared"
        ) from None


class Matcher:
    """Hands out each saved step once, and makes a new step for a call that has none."""

    def __init__(self, job: tuple[str, int, int], saved: Iterable[StepRow]) -> None:
        self._job = job
        self._calls = Counter[int]()
        self._unmatched: dict[tuple[str, str], dict[tuple[int, int], StepRow]] = {}
        self._position = self._size = 0
        for step in saved:
            self._unmatched.setdefault((step.kind, step.name), {})[step.digest, step.count] = step
            self._position = max(self._position, step.position)
            self._size += step.children or 1

    @property
    def has_caught_up(self) -> bool:
        """Whether the replay has passed all saved steps."""
        return not any(self._unmatched.values())

    def exact(self, kind: str, name: str, digest: int) -> StepRow | None:
        """Return the saved step for this call. Equal calls are matched in order."""
        step = self._unmatched.get((kind, name), {}).pop((digest, self._calls[digest]), None)
        self._calls[digest] += step is not None
        return step

    def sleep(self, fits: Callable[[StepRow], bool]) -> StepRow | None:
        """Return the first saved sleep that fits. A sleep's length may change between runs."""
        sleeps = self._unmatched.get((StepKind.SLEEP, ""), {})
        return next((sleeps.pop(key) for key, step in sleeps.items() if fits(step)), None)

    def refuse_near_miss(self, kind: str, name: str, arguments: str) -> None:
        """Raise if the body saved a step of this function with other arguments.

        A child that is due to be started again does not count.
        """
        for step in self._unmatched.get((kind, name), {}).values():
            if step.in_body and (step.finished_at or step.pending or not step.children):
                function = name.partition(":")[2]
                raise StepMismatch(
                    f"the {kind} {function} was saved with {step.shown}, but is now called with "
                    f"{arguments}. Move what differs from run to run, such as uuid4() or the time, "
                    "into a step, or undo the change to the code. Then retry the job"
                )

    def new(
        self,
        kind: str,
        name: str,
        digest: int,
        shown: str,
        now: int,
        *,
        in_body: bool,
        size: int = 1,
    ) -> StepRow:
        if self._size + size > MAX_STEPS:
            raise ValueError(
                f"a job can have at most {MAX_STEPS:,} steps and children: hand the rest to "
                "children, or to a follow-up"
            )
        self._size += size
        self._position += 1
        count = self._position if kind == StepKind.SLEEP else self._calls[digest]
        self._calls[digest] += 1
        return StepRow(*self._job, self._position, kind, name, digest, count, in_body, shown, now)
