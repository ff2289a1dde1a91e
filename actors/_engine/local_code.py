"""Which of the stored tasks' code this node has.

Imports and users' schedules may be slow, so they never run inside a transaction. Work that needs
one starts it in the background, leaves that task out, and comes back when it has ended.
"""

import contextlib
import functools
import importlib
import logging
import time
from collections.abc import Callable, Hashable
from concurrent.futures import Future, wait
from types import ModuleType
from typing import Any

from actors._codec.definition import with_local_code
from actors._codec.schedule import load_schedule
from actors._engine.routes import ISOLATED, OPTIONAL
from actors._tasks.code import code_of
from actors._tasks.definition import Definition, define
from actors._tasks.names import find, importer, loaded_module, without_imports

RETRY_AFTER = 30
"""Seconds after which code that was missing is looked for again."""

SLOW_IMPORT = 10
"""Seconds after which an import that has not ended is worth a warning."""

MAX_WARNINGS = 1000

logger = logging.getLogger("actors")


class Background:
    """Slow calls that run outside transactions, each under a key.

    `start` runs a function, in another thread or at once. `on_end` is called after each.
    """

    def __init__(
        self,
        start: Callable[[Callable[[], None]], object] = lambda function: function(),
        on_end: Callable[[], object] = lambda: None,
    ) -> None:
        self._start = start
        self._on_end = on_end
        self.calls: dict[Hashable, tuple[Future[Any], float]] = {}
        self.started = 0

    def call(self, key: Hashable, function: Callable[[], object]) -> Future[Any]:
        """Return the future of the call with this key, and start the call if it is new."""
        new = Future[Any](), time.monotonic()
        if (found := self.calls.setdefault(key, new)) is new:
            self.started += 1
            new[0].add_done_callback(lambda _: self._on_end())
            self._start(functools.partial(resolve, new[0], function))
        return found[0]

    def wait(self, timeout: float) -> bool:
        """Wait until each call has ended or is `timeout` seconds old. Return whether it waited."""
        since = time.monotonic() - timeout
        slow = {
            f: began for f, began in list(self.calls.values()) if began > since and not f.done()
        }
        if slow:
            wait(slow, max(slow.values()) - since)
        return bool(slow)

    def forget_ended(self) -> None:
        for key, (future, _) in list(self.calls.items()):
            if future.done():
                self.calls.pop(key, None)


def resolve(future: Future[Any], function: Callable[[], object]) -> None:
    try:
        future.set_result(function())
    except (Exception, SystemExit) as error:
        future.set_exception(error)


class LocalCode:
    """Remembers which import names this node can load. It is safe to call from any thread."""

    def __init__(self, background: Background) -> None:
        self.background = background
        self._known: dict[str, bool | None] = {}  # `None` while an import is under way.
        self._warned: set[str] = set()
        self._tried_at = time.monotonic()

    @property
    def lacking(self) -> list[str]:
        return [needs for needs, found in list(self._known.items()) if not found]

    @property
    def retry_is_due(self) -> bool:
        return time.monotonic() > self._tried_at + RETRY_AFTER and bool(self.lacking)

    def has(self, needs: str) -> bool:
        """Whether all the names in `needs` can be used now. This starts any missing imports."""
        if (found := self._known.get(needs)) is None:
            found = self._known[needs] = self._look_for(needs)
        return bool(found)

    def localised(self, stored: Definition) -> Definition:
        """Return the definition with this node's code applied. Raises if that code is unusable."""
        if stored.problem:
            raise ValueError(stored.problem)
        return without_imports(functools.partial(with_local_code, stored))

    def note_lacking(self, needs: str, why: str) -> None:
        self._known[needs] = False
        self._warn(why)

    def forget(self) -> None:
        """Clear the caches after code has changed, since what was missing may be there now."""
        self._known, self._tried_at = {}, time.monotonic()
        self.background.forget_ended()
        importlib.invalidate_caches()
        load_schedule.cache_clear()

    def _look_for(self, needs: str) -> bool | None:
        code, *others = needs.split(" ")
        importing: list[float] = []
        token = importer.set(functools.partial(self._import, importing))
        try:
            for name in others:
                if name.startswith(OPTIONAL):
                    with contextlib.suppress(ValueError):
                        find(name.removeprefix(OPTIONAL))
                elif not name.startswith(ISOLATED):
                    find(name)
            if code:
                define(code_of(code), {}, schedule=False, data=False)
        except (TypeError, ValueError) as error:
            if not importing or time.monotonic() > min(importing) + SLOW_IMPORT:
                self._warn(f"the tasks of {code or 'a command'} cannot run on this node: {error}")
            return None if importing else False
        finally:
            importer.reset(token)
        return None if importing else True

    def _import(self, importing: list[float], name: str) -> ModuleType:
        if (module := loaded_module(name)) is not None:
            return module
        call = self.background.call(name, functools.partial(importlib.import_module, name))
        if not call.done():
            importing.append(self.background.calls.get(name, (call, time.monotonic()))[1])
            raise ImportError("it is still being imported")
        if (error := call.exception()) is not None:
            raise error.with_traceback(None)
        imported: ModuleType = call.result()
        return imported

    def _warn(self, text: str) -> None:
        if text not in self._warned and len(self._warned) < MAX_WARNINGS:
            self._warned.add(text)
            logger.warning("%s", text)
