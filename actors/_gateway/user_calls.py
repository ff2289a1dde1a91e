"""Users' imports and schedules, kept out of transactions, where a slow one would stop all work.

Work that needs one notes it and goes on without. It is then undone, the calls are made, and the
work is done again with their results. A call that takes long leaves only its own task waiting.
"""

import functools
import importlib
import time
from collections.abc import Callable, Hashable
from concurrent.futures import Future, wait
from types import ModuleType
from typing import Any, NamedTuple, TypeVar

from actors._model.transaction import NOT_YET
from actors._tasks.names import importer, loaded_module

T = TypeVar("T")

KEEP_RESULTS = 30
"""Seconds for which a result waits to be used, and a failed import is not tried again."""

SLOW_IMPORT = 10
"""Seconds after which an import is worth a warning."""


class Call(NamedTuple):
    future: Future[Any]
    began: float


class CallsWanted(Exception):
    """The work is to be undone, and done again after the calls that it has asked for."""


class UserCalls:
    """`start` runs a function, in another thread or at once.

    `on_import` is called when an import ends that some work has had to do without.
    """

    def __init__(
        self,
        start: Callable[[Callable[[], None]], object] = lambda function: function(),
        on_import: Callable[[], object] = lambda: None,
    ) -> None:
        self._start = start
        self._on_import = on_import
        self.calls: dict[Hashable, Call] = {}

    def run(self, work: Callable[["Requests"], T], timeout: float) -> T:
        """Do `work` until it wants no new calls. Each round of those is waited for `timeout`."""
        while True:
            requests = Requests(self.calls, self._on_import)
            token = importer.set(requests.import_module)
            try:
                result = work(requests)
            except CallsWanted:
                pass
            else:
                for key in requests.used:
                    self.calls.pop(key, None)
                return result
            finally:
                importer.reset(token)
            self._make(requests.wanted, timeout)

    def wait_for_slow(self, timeout: float) -> bool:
        """Wait for calls younger than `timeout` to end or to reach it. Say if there were any."""
        now = time.monotonic()
        young = [call for call in list(self.calls.values()) if call.began > now - timeout]
        if slow := [call for call in young if not call.future.done()]:
            wait([call.future for call in slow], max(call.began for call in slow) + timeout - now)
        return bool(slow)

    def forget(self, older_than: float = 0) -> None:
        limit = time.monotonic() - older_than
        for key, call in list(self.calls.items()):
            if call.future.done() and call.began <= limit:
                self.calls.pop(key, None)

    def _make(self, wanted: dict[Hashable, Callable[[], object]], timeout: float) -> None:
        self.forget(KEEP_RESULTS)
        futures = []
        for key, function in wanted.items():
            call = Call(Future(), time.monotonic())
            futures.append(self.calls.setdefault(key, call).future)
            if futures[-1] is call.future:
                self._start(functools.partial(resolve, call.future, function))
        wait(futures, timeout)


class Requests:
    """What one try at some work asks for. An import goes by its module's name."""

    def __init__(self, calls: dict[Hashable, Call], on_import: Callable[[], object]) -> None:
        self._calls = calls
        self._on_import = on_import
        self._missed: set[str] = set()
        self.wanted: dict[Hashable, Callable[[], object]] = {}
        self.used: list[Hashable] = []
        self.import_under_way = False  # one that is not yet worth a warning

    def check(self) -> None:
        """Call it before anything is written or remembered."""
        if self.wanted:
            raise CallsWanted

    def result(self, key: Hashable, function: Callable[[], Any]) -> Any:
        if (call := self._calls.get(key)) is None:
            self.wanted[key] = function
        elif call.future.done():
            error = call.future.exception()
            if error is None or not isinstance(key, str):
                self.used.append(key)
            if error is not None:
                raise error.with_traceback(None) if isinstance(key, str) else error
            return call.future.result()
        return NOT_YET

    def import_module(self, name: str) -> ModuleType:
        if (module := loaded_module(name)) is not None:
            if name in self._calls:
                self.used.append(name)
            return module
        imported: ModuleType = self.result(name, functools.partial(importlib.import_module, name))
        if imported is NOT_YET:
            if name not in self._missed and (call := self._calls.get(name)):
                self._missed.add(name)
                call.future.add_done_callback(lambda _: self._on_import())
                self.import_under_way |= time.monotonic() < call.began + SLOW_IMPORT
            raise ImportError("it is still being imported")
        return imported


def resolve(future: Future[Any], function: Callable[[], object]) -> None:
    try:
        future.set_result(function())
    except (Exception, SystemExit) as error:
        future.set_exception(error)
