"""The plug-in that declares the tasks in some files, and does so again when they change."""

import contextlib
import logging
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

import trio

from actors import Scheduler, SchedulerClosed, StoreError, TaskSpec
from actors._service import handover, lint
from actors._service.declaring import declare
from actors._service.handover import Loaded, ToParent
from actors._service.plan import Declaration, Owners, Plan
from actors._service.problems import Problem, report_problems
from actors._service.reading import ImportNames, Reading, Wait
from actors._service.stored import StoredTask, stored_tasks
from actors._service.text import counted
from actors._service.watching import POLL_INTERVAL, Watched, wait_for_change

IMPORT_POLL = 0.1
"""Seconds between checks of whether a slow import has ended."""

logger = logging.getLogger("actors.service")


class Source(Protocol):
    """A folder, a config file, a crontab or a project that declares tasks."""

    def read(self, reading: Reading) -> Plan | None:
        """Return what the files declare now, or `None` if there are no files to go by."""

    def watched(self) -> Watched: ...


class Reloader:
    """Reads its sources when it is made, and keeps the store in step with them as a plug-in.

    `problems` has the mistakes that the last reading found. In a worker, which has a `parent`, a
    change to Python code is not loaded here: the parent is asked for a new worker instead.
    """

    _runs_on_trio = True

    def __init__(
        self,
        sources: Sequence[Source],
        first: Wait,
        also: Sequence[TaskSpec] = (),
        *,
        reload: bool = True,
        store: object = None,
        parent: ToParent | None = None,
    ) -> None:
        self._sources = sources
        self._also = also
        self._reload = reload
        self._store = store
        self._parent = parent
        self._previous = parent.orders.loaded if parent else Loaded()
        self._declared_ids = set(self._previous.owners)
        self._refusal: Sequence[Problem] = ()  # Why the last new worker did not take over.
        self._alerted = self._previous.problems
        self._code_has_changed = self.is_paused = False
        self._watched = sum((source.watched() for source in sources), Watched())
        self._wakeup = trio.CancelScope()
        self._was_resumed = False
        self.declared = trio.Event()  # Set when the first plan is in the store.
        self._plan: Plan | None = None
        self._owners = Owners(self._previous.owners)
        self._names = ImportNames()
        self._logged: set[Problem] = set()
        # The stamps come first, so that a change made during a reading is not overlooked.
        self._stamps = self._watched.stamps()
        self.version = {path: stamp for path, stamp in self._stamps.items() if _is_code(path)}
        self._read(Reading(first))

    @property
    def plan(self) -> Plan:
        return self._plan or Plan()

    @property
    def declarations(self) -> list[Declaration]:
        return self.plan.declarations

    def __str__(self) -> str:
        tasks = counted(len(self.declarations), "task")
        return f"{tasks}, {counted(len(self.problems), 'problem')}" if self.problems else tasks

    async def __call__(
        self, scheduler: Scheduler, task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED
    ) -> None:
        await self._declare(scheduler)
        self.declared.set()
        task_status.started()
        with contextlib.suppress(SchedulerClosed):
            while self._reload:
                await self._wait_for_change(scheduler)
                await trio.to_thread.run_sync(self._read_again, abandon_on_cancel=True)
                while self.is_paused:
                    with trio.CancelScope() as self._wakeup:
                        await trio.sleep_forever()
                await self._declare_with_retries(scheduler)
                if self._parent and self._code_has_changed and not self._has_lost_folder():
                    self._code_has_changed = False
                    self._parent.send("changed")
                elif not (self._refusal and self._was_resumed):
                    logger.info("reloaded: %s", self)
                self._was_resumed = False

    def note_refusal(self, problems: Sequence[Problem]) -> None:
        """Report the problems that kept a new worker from replacing this one."""
        self._refusal = problems
        self.resume()

    def resume(self) -> None:
        """End a pause, and read and declare again even if no file has changed."""
        self.is_paused, self._was_resumed = False, True
        self._wakeup.cancel()

    def can_take_over(self) -> bool:
        """Wait for slow imports, and return whether all the old worker's code has loaded."""
        assert self._parent is not None
        previous = self._previous
        while (
            self.plan.unread_modules & previous.modules.keys()
            or self.plan.held_ids & previous.owners.keys()
        ):
            self._parent.send("refused", self.problems)
            if not self._pending:
                return False
            while not any(each.done for each in self._pending):
                time.sleep(IMPORT_POLL)
            self._read(Reading(Wait.BRIEF, edited=False))
        return True

    def _has_lost_folder(self) -> bool:
        return any(problem.path in self._watched.folders for problem in self.plan.problems)

    def take_ids_of(self, stored: Sequence[StoredTask]) -> None:
        self._plan = self._plan and self._plan.with_ids_of(stored)

    async def _wait_for_change(self, scheduler: Scheduler) -> None:
        """Wait until a file has changed, or a pending import has ended."""
        self._wakeup = trio.CancelScope()

        async def follow_imports() -> None:
            while not any(each.done for each in self._pending):
                await trio.sleep(IMPORT_POLL)
            self._wakeup.cancel()

        with self._wakeup:
            async with trio.open_nursery() as nursery:
                if self._pending:
                    nursery.start_soon(follow_imports)
                if any(problem.pending for problem in self.problems):
                    nursery.start_soon(self._report_slow_imports, scheduler)
                if not self._was_resumed:
                    await wait_for_change(self._watched, self._stamps)
                self._wakeup.cancel()

    def _read_again(self) -> None:
        before, self._stamps = self._stamps, self._watched.stamps()
        changed = {path for path, _ in before.items() ^ self._stamps.items()}
        self._code_has_changed |= any(map(_is_code, changed))
        self._read(Reading(Wait.BRIEF, edited=bool(changed)))

    def _read(self, reading: Reading) -> None:
        plans = [plan for source in self._sources if (plan := source.read(reading)) is not None]
        self._plan = self._owners.drop_duplicates(sum(plans, Plan())) if plans else None
        # A program that embeds the scheduler may define the code that its tasks name only after it
        # has loaded the folder, so those names are not imported yet.
        if self._plan is not None and reading.wait is not Wait.INLINE:
            self._plan = self._names.hold_back(reading, self._plan)
        self._pending = reading.pending
        self.problems = self.plan.problems

    async def _declare(self, scheduler: Scheduler) -> None:
        if self.plan.crontab_lines:
            self.take_ids_of(await stored_tasks(scheduler, scheduler._node.settings.app))
        warnings = await trio.to_thread.run_sync(self._warnings, abandon_on_cancel=True)
        if self._plan is not None:
            self.problems = self._plan.problems + await declare(
                scheduler, self._plan, self._also, self._declared_ids
            )
            self._declared_ids = {each.id for each in self.declarations}
        self.problems = list(dict.fromkeys([*self.problems, *self._refusal]))
        for level, found in ((logging.WARNING, warnings), (logging.ERROR, self.problems)):
            for problem in found:
                if problem not in self._logged:
                    logger.log(level, "%s", problem)
        self._logged = {*warnings, *self.problems}
        await self._report(scheduler, [each for each in self.problems if not each.pending])

    async def _report(self, scheduler: Scheduler, problems: Sequence[Problem]) -> None:
        # While only pending imports remain, do not report that all is well: they may yet fail.
        if problems or not self.problems:
            texts = list(map(str, problems))
            await report_problems(scheduler, self, texts, mended=bool(self._alerted and not texts))
            self._alerted = texts
        if self._parent is not None:
            owners = {each.id: each.path for each in self.declarations}
            self._parent.send("loaded", Loaded(owners, self.plan.modules, self._alerted))

    async def _report_slow_imports(self, scheduler: Scheduler) -> None:
        await trio.sleep(handover.SLOW_START)
        if not self.is_paused:
            with contextlib.suppress(StoreError, SchedulerClosed):
                await self._report(scheduler, self.problems)

    def _warnings(self) -> list[Problem]:
        return [
            *self.plan.warnings,
            *lint.check_commands(self.declarations),
            *lint.check_store(self._store, self.declarations),
        ]

    async def _declare_with_retries(self, scheduler: Scheduler) -> None:
        while True:
            try:
                return await self._declare(scheduler)
            except StoreError as error:
                logger.warning("the reload waits for the store: %s", error)
                await trio.sleep(POLL_INTERVAL)


def _is_code(path: Path) -> bool:
    return path.suffix.lower() == ".py"
