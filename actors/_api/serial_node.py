"""A node for tests: it makes one run at a time on a client's store, and skips the waits."""

import contextlib
import functools
import os
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import AbstractContextManager
from datetime import datetime, timedelta
from typing import Any, Self, TypeVar

import trio

from actors._api.blocking_calls import Call
from actors._api.client import without_waiting
from actors._api.store_commands import StoreCommands, simulated_now
from actors._api.sync_wrappers import BlockingCommands
from actors._api.waiting import Watch
from actors._clock import SystemClock
from actors._errors import StoreError
from actors._gateway.commit import BUSY, Commit, Refused
from actors._gateway.gateway import StoreGateway
from actors._gateway.intake import Intake
from actors._gateway.user_calls import UserCalls
from actors._loops.bridge import on_trio
from actors._model.reports import RunRecord
from actors._model.row import Occurrence, Row, as_started
from actors._model.rules.dispatch import Capacity
from actors._model.rules.finish import Finish
from actors._model.rules.start import Claim
from actors._model.run import as_record
from actors._model.transaction import NodeView
from actors._run.attempt import Attempt, CancelReason, Failed
from actors._run.host import Host
from actors._run.instance import Instance
from actors._run.shutdown import Shutdown
from actors._run.worker import LentWorker, Post
from actors._tasks.policies import Overlap
from actors._tree.settings import Settings
from actors._values import EARLIEST
from actors.stores._contract import Pull, WriteRefused

T = TypeVar("T")

PULL_SIZE = 10
"""More than the one row that can start, so that rows which limits hold back are parked quickly."""


class SerialNode:
    """Its time stands still during a run. It never checks in, since nothing outlasts `run`."""

    _host: Host
    _nursery: trio.Nursery
    _attempt: Attempt | None = None
    _token: trio.lowlevel.TrioToken | None = None

    def __init__(
        self, client: StoreCommands, settings: Settings, until: datetime | timedelta, max_runs: int
    ) -> None:
        self._client = client
        self._settings = settings
        self._until = until
        self._max_runs = max_runs
        self._thread = threading.current_thread()
        self._gateway = StoreGateway(client._store, self.now, UserCalls())
        self._view = NodeView(
            self._gateway.packing, identity=os.urandom(8).hex(), name=settings.node
        )
        self._scheduler = _Scheduler(self, client)
        self._shutdown = Shutdown(0)
        self._instances: dict[str, Instance] = {}
        self._runs: list[RunRecord] = []
        self._now = EARLIEST

    def now(self) -> datetime:
        return self._now

    async def run(self, thread: Post | None) -> list[RunRecord]:
        """Given the client's `thread`, the store and plain tasks are called there."""
        self._token = trio.lowlevel.current_trio_token()
        self._host = Host(
            clock=SystemClock(self.now),
            packing=self._gateway.packing,
            intake=Intake(self._gateway.packing, imports=True),
            shutdown=self._shutdown,
            get_scheduler=self._scheduler_here,
            on_progress=lambda ctx: None,
            shared=self._settings.shared,
            middleware=self._settings.middleware,
            setup=self._settings.setup,
            lent_thread=thread,
        )
        error = None
        async with trio.open_nursery() as self._nursery:
            try:
                with self._shutdown.interrupted:
                    await self._run_all()
            except Exception as raised:
                error = raised  # kept from the nursery, which would wrap it in a group
            for instance in self._instances.values():
                instance.drop()
            if self._shutdown.begun:
                self._nursery.cancel_scope.cancel()
        if self._shutdown.begun:
            raise KeyboardInterrupt
        if error is not None:
            raise error
        return self._runs

    def abandon(self) -> None:
        """Any thread may call it."""
        if self._token is not None:
            with contextlib.suppress(trio.RunFinishedError):
                self._token.run_sync_soon(self._shutdown.interrupt)

    async def _run_all(self) -> None:
        start = await self._with_store(self._client._store.now)
        end = self._until if isinstance(self._until, datetime) else start + self._until
        self._now = min(start, end)
        while attempt := await self._with_store(functools.partial(self._claim_next, end)):
            self._nursery.start_soon(self._perform, attempt, ended := trio.Event())
            await ended.wait()
            await self._with_store(functools.partial(self._finish, attempt))

    # In the store's thread

    def _claim_next(self, end: datetime) -> Attempt | None:
        """Move on to the next time at which something can start, and claim the best of that."""
        code, full = self._gateway.code, len(self._runs) >= self._max_runs
        while not self._shutdown.begun:
            lacking = code.lacking
            pull = Pull(
                by=self._now,
                limit=PULL_SIZE,
                advance_since=EARLIEST,
                lacking=lacking,
                routing=self._settings.routing,
            )
            commit = Commit(self._gateway, (), self._view, (pull, Capacity(0 if full else 1)))
            commit.run()
            for result in commit.failed_steps.values():
                _check(result)
            if attempt := self._claimed_by(commit):
                return attempt
            if full and commit.dispatch is not None and commit.dispatch.left_over:
                raise RuntimeError(
                    f"run_due has made {self._max_runs} runs, the last of "
                    f"{self._runs[-1].task_id!r}, and more are due. If no task adds itself "
                    "or is retried for ever, raise max_runs"
                )
            if (commit.tx and commit.tx.drafts) or code.lacking is not lacking:
                continue
            assert commit.pulled is not None
            if not self._now < commit.pulled.next_at <= end:
                break
            self._now = commit.pulled.next_at
        return None

    def _claimed_by(self, commit: Commit) -> Attempt | None:
        for step, run in zip(commit.steps, commit.step_results, strict=True):
            if type(step) is Claim and type(run) is Occurrence and (tx := commit.tx):
                row = tx.drafts[step.task_id]
                row = row if run.pinned is None else as_started(row, run.pinned)
                attempt = Attempt(self._host, row, run, None)
                attempt.inputs = tx.inputs.get(step.lease, attempt.inputs)
                return attempt
        return None

    def _finish(self, attempt: Attempt) -> None:
        result = attempt.result
        assert result is not None
        try:
            self._record(result.with_retry() if isinstance(result, Failed) else result)
        except StoreError as error:
            if isinstance(result, Failed):  # which has probably spoilt the test's transaction
                error.add_note(f"{attempt.task_id!r} had failed:\n{result.finish.fault.traceback}")
            raise

    def _record(self, finish: Finish) -> None:
        commit = Commit(self._gateway, [finish], self._view)
        try:
            commit.run(wait_for_rows=True)
        except WriteRefused as error:
            result: object = Refused(error)
        else:
            [result] = commit.results
        if isinstance(result, Refused) and (plainer := finish.fallback(result.error)):
            self._record(plainer)
            return
        _check(result)
        if result is not True:
            raise RuntimeError(
                f"the run of {finish.task_id!r} is no longer in the store. Has the task rolled "
                "the client's transaction back, or does a scheduler run on this store?"
            )
        assert commit.tx is not None
        self._runs += map(as_record, commit.tx.runs)

    # On the loop

    async def _with_store(self, work: Callable[[], T]) -> T:
        def open_and_work() -> T:
            self._client._opening.open()
            return work()

        if (thread := self._host.lent_thread) is None:
            return await self._host.executor.call(None, self._client._run, open_and_work)
        result: T = await LentWorker(thread).submit(open_and_work).reply()
        return result

    async def _perform(self, attempt: Attempt, ended: trio.Event) -> None:
        simulated_now.set(self.now)
        self._attempt, attempt.scope = attempt, (scope := trio.CancelScope())
        with scope:
            if attempt.row.definition.has_instance:
                attempt.instance = instance = await self._instance_for(attempt.row)
                ready = functools.partial(instance.ready, self._nursery.start_soon, self._on_closed)
                with instance:
                    attempt.result = await attempt.perform(ready)
            else:
                attempt.result = await attempt.perform(None)
        options = attempt.row.definition.options
        reusable = not (options.fresh or options.overlap is Overlap.ALLOW or attempt.row.one_shot)
        if isinstance(attempt.result, Failed) or not reusable:
            await self._close_instance(attempt.task_id)
        ended.set()

    async def _instance_for(self, row: Row) -> Instance:
        if row.id in self._instances and not self._instances[row.id].fits(row):
            await self._close_instance(row.id)
        return self._instances.setdefault(row.id, Instance(self._host, row))

    async def _close_instance(self, task_id: str) -> None:
        if instance := self._instances.pop(task_id, None):
            instance.drop()
            await instance.wait_until_closed()

    def _on_closed(self, instance: Instance, error: BaseException | None) -> None:
        self._instances = {id: each for id, each in self._instances.items() if each is not instance}
        if error is not None and self._attempt and self._attempt.instance is instance:
            self._attempt.cancel(CancelReason(error=error))

    # For `ctx.scheduler`

    def _scheduler_here(self) -> Any:
        token = trio.lowlevel.in_trio_run() and trio.lowlevel.current_trio_token()
        return self._scheduler if token is self._token else self._scheduler.blocking

    @property
    def _in_store_thread(self) -> bool:
        return self._host.lent_thread is not None and threading.current_thread() is self._thread

    def _call_from_thread(self, call: Call[T]) -> T:
        if self._in_store_thread:
            return without_waiting(call)

        async def on_loop() -> T:
            return await self._host.executor.call(None, call)

        return trio.from_thread.run(on_loop, trio_token=self._token)


def _check(result: object) -> None:
    if isinstance(result, Refused):
        raise result.error
    if result is BUSY:
        raise StoreError("another transaction has locked a task that run_due needs")


class _Scheduler(StoreCommands):
    """What a run gets as `ctx.scheduler`: a client's methods, on the test's connection."""

    def __init__(self, node: SerialNode, client: StoreCommands) -> None:
        super().__init__(client._store, client._caller)
        self._node = node
        self.blocking = _BlockingScheduler(self)
        self.now = node.now

    async def _run(self, work: Callable[[], T]) -> T:
        if self._node._in_store_thread:
            return work()
        return await on_trio(self._node._with_store, work)

    async def _sleep(self, wakeup: Future[None], seconds: float | None) -> bool:
        raise AssertionError("its watch does not sleep")

    def _watching(self, task_id: str, timeout: float | None) -> AbstractContextManager[Watch]:
        return contextlib.nullcontext(_NoWait())


class _NoWait:
    record: RunRecord | None = None

    async def changed(self, seen: Row | None) -> None:
        raise RuntimeError(
            "run_due makes one run at a time, so a task cannot wait for another: "
            "use ctx.then and After, or test it on a scheduler"
        )


class _BlockingScheduler(BlockingCommands):
    _async: _Scheduler

    def __init__(self, scheduler: _Scheduler) -> None:
        self._async = scheduler

    @property
    def blocking(self) -> Self:
        return self

    def now(self) -> datetime:
        return self._async.now()

    def _call(self, call: Call[T]) -> T:
        return self._async._node._call_from_thread(call)
