"""Running the imports of one reading of the files, so that a slow one holds up no other."""

import enum
import functools
import logging
import sys
import threading
import time
import traceback
from collections.abc import Callable
from types import FrameType
from typing import Any

import attrs

from actors import TaskSpec
from actors._service.plan import Plan
from actors._tasks.code import defaults_of
from actors._tasks.names import find

BRIEF_WAIT = 1
"""Seconds that a service waits for all the imports of one reading together."""

MIN_WAIT = 0.2
"""Seconds that each import gets even after that, so that quick ones still run one at a time."""

LONG_WAIT = 60
"""Seconds that a command which reads only once waits for each import."""

WARN_AFTER = 10
"""Seconds after which an import that is still running is logged."""

logger = logging.getLogger("actors.service")


class Wait(enum.Enum):
    """How long a reading waits for imports."""

    BRIEF = enum.auto()
    """Wait `BRIEF_WAIT`. A service reads again when a slow import ends."""
    LONG = enum.auto()
    """Wait `LONG_WAIT`, for a subcommand that reads only once."""
    INLINE = enum.auto()
    """Import in the calling thread, without a limit.

    The caller may itself be in the middle of an import that a task file needs, so another thread
    would deadlock.
    """


class Import(threading.Thread):
    """One import, in a daemon thread so that it cannot hold up the exit if it hangs."""

    def __init__(self, load: Callable[[], object]) -> None:
        super().__init__(name="actors import", daemon=True)
        self._load = load
        self.done = False
        self.late = False
        """Whether the import was still running when the reading stopped waiting for it."""
        self.result: object = None
        self.error: BaseException | None = None

    def run(self) -> None:
        try:
            self.result = self._load()
        except BaseException as error:  # A file may call sys.exit().
            self.error = error
        self.done = True

    def frames(self) -> list[tuple[FrameType, int]]:
        """Return the import's current stack, outermost frame first."""
        frame = sys._current_frames().get(self.ident or 0)
        return list(traceback.walk_stack(frame))[::-1] if frame else []


class Reading:
    """One pass over the files, with one deadline for all of its imports."""

    def __init__(self, wait: Wait, *, edited: bool = True) -> None:
        self.wait = wait
        self.edited = edited
        """Whether a changed file caused this reading, rather than the end of a slow import.

        Only then are failed files tried again, or one that fails slowly would cause readings for
        ever.
        """
        self.pending: set[Import] = set()
        """The imports that this reading had to do without."""
        self._deadline = time.monotonic() + BRIEF_WAIT

    def run(self, what: str, load: Callable[[], object]) -> Import:
        """Call `load`. A slow call goes on in its thread, and is marked as `late`."""
        message = "%s has been importing for %d s: work belongs in a task's run method"
        warning = threading.Timer(WARN_AFTER, logger.warning, (message, what, WARN_AFTER))
        warning.daemon = True
        warning.start()
        try:
            return _run_inline(load) if self.wait is Wait.INLINE else self._run_in_thread(load)
        finally:
            warning.cancel()

    def _run_in_thread(self, load: Callable[[], object]) -> Import:
        started = Import(load)
        started.start()
        brief = max(self._deadline - time.monotonic(), MIN_WAIT)
        started.join(brief if self.wait is Wait.BRIEF else LONG_WAIT)
        started.late = not started.done
        at_start = threading.current_thread() is threading.main_thread()
        return _run_inline(load) if at_start and _needs_main_thread(started.error) else started


def _run_inline(load: Callable[[], object]) -> Import:
    inline = Import(load)
    inline.run()
    if isinstance(inline.error, KeyboardInterrupt):
        raise inline.error
    return inline


def _needs_main_thread(error: BaseException | None) -> bool:
    """Recognise the errors of `signal.signal` and `asyncio.get_event_loop` in other threads."""
    phrases = ("main thread", "no current event loop in thread")
    return isinstance(error, ValueError | RuntimeError) and any(p in str(error) for p in phrases)


class StillImporting(Exception):
    """A module is slow to import. This is no `ValueError`, since the file has no mistake."""

    def __init__(self, module: str) -> None:
        super().__init__(f"{module} is still importing")


class ImportNames:
    """Remembers slow imports, and their failures, from one reading to the next."""

    def __init__(self) -> None:
        self._imports: dict[str, Import] = {}
        self._slow: dict[str, Import] = {}  # The imports that are still running, by module.
        self._reading: Reading | None = None

    def get(self, reading: Reading, name: str) -> Any:
        """Return the object with this import name, or raise `ValueError` or `StillImporting`."""
        self._begin(reading)
        module = name.partition(":")[0].strip()
        if name not in self._imports and module not in self._slow:
            self._imports[name] = started = reading.run(name, functools.partial(find, name))
            if started.late:
                self._slow[module] = started
        if module in self._slow:
            reading.pending.add(self._slow[module])
            raise StillImporting(module)
        if error := self._imports[name].error:
            raise ValueError(str(error))
        return self._imports[name].result

    def hold_back(self, reading: Reading, plan: Plan) -> Plan:
        """Return a plan in which the tasks whose code cannot be imported now are held."""
        declarations, problems, held = [], list(plan.problems), set(plan.held_ids)
        for declaration in plan.declarations:
            try:
                self._import_code(reading, declaration.spec)
            except (ValueError, StillImporting) as error:
                problem = declaration.problem(f"the task {declaration.id!r}: {error}")
                problems.append(attrs.evolve(problem, pending=isinstance(error, StillImporting)))
                held.add(declaration.id)
            else:
                declarations.append(declaration)
        return attrs.evolve(plan, declarations=declarations, problems=problems, held_ids=held)

    def _import_code(self, reading: Reading, spec: TaskSpec) -> None:
        task = self.get(reading, spec.task) if isinstance(spec.task, str) else spec.task
        alert = spec.options.get("on_give_up", getattr(defaults_of(task), "on_give_up", None))
        if isinstance(alert, str):
            self.get(reading, alert)

    def _begin(self, reading: Reading) -> None:
        """At the first use in a new reading, forget what the earlier readings imported."""
        if reading is self._reading:
            return
        self._reading = reading
        self._slow = {module: slow for module, slow in self._slow.items() if not slow.done}
        slow_imports = set(self._slow.values())
        # Keep the imports that are still running, and the slow failures if no file has changed. The
        # other names are looked up again, since their modules may have been reloaded.
        self._imports = {
            name: each
            for name, each in self._imports.items()
            if each in slow_imports or (each.late and each.error and not reading.edited)
        }
