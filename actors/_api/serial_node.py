"""A node for tests: it makes one run at a time on a client's store, and skips the waits."""

import contextlib
import functools
import os
from collections.abc import Callable
from contextlib import AbstractContextManager
from datetime import datetime, timedelta
from typing import Any, Self, TypeVar

import trio

from actors._api.blocking import AsyncCall, BlockingCommands
from actors._api.client import StoreClient, simulated_now, without_waiting
from actors._api.waiting import Watch
from actors._clock import SystemClock
from actors._db.session import WriteRefused
from actors._db.tables import TASKS
from actors._engine.claiming import Capacity
from actors._engine.finishing import Finish, Unclaim
from actors._engine.history import as_record
from actors._engine.intake import Intake
from actors._engine.local_code import Background
from actors._engine.pulling import Pull
from actors._engine.store import Store
from actors._engine.transaction import Change, NodeView
from actors._engine.turn import Refused, Turn
from actors._engine.views import read_groups
from actors._errors import StoreError
from actors._loops.bridge import on_trio
from actors._model.reports import RunRecord
from actors._model.times import moment
from actors._node.settings import Settings
from actors._run.attempt import Attempt, CancelReason, Failed
from actors._run.host import Host
from actors._run.instance import Instance, Subject
from actors._run.shutdown import Shutdown
from actors._run.worker import LentThread, LentWorker
from actors._tasks.policies import Overlap
from actors._values import EARLIEST

T = TypeVar("T")


class SerialNode:
    """Time stands still during a run. The node never checks in, since no run outlasts `run`."""

    _host: Host
    _nursery: trio.Nursery
    _attempt: Attempt | None = None
    _token: trio.lowlevel.TrioToken | None = None

    def __init__(
        self, client: StoreClient, settings: Settings, until: datetime | timedelta, max_runs: int
    ) -> None:
        self._client = client
        self._settings = settings
        self._until = until
        self._max_runs = max_runs
        self._store = Store(client._database, self.now, Background())
        self._view = NodeView(os.urandom(8).hex(), settings.node)
        self._scheduler = _Scheduler(self, client)
        self._shutdown = Shutdown(0)
        self._instances: dict[str, Instance] = {}
        self._runs: list[RunRecord] = []
        self._now = EARLIEST

    def now(self) -> datetime:
        return self._now

    async def run(self, thread: LentThread | None) -> list[RunRecord]:
        """Make all the runs. If `thread` is given, the store and plain tasks are called in it."""
        self._token = trio.lowlevel.current_trio_token()
        self._host = Host(
            clock=SystemClock(self.now),
            packing=self._store.packing,
            intake=Intake(self._store.packing, self._client._intake.carry, imports=True),
            shutdown=self._shutdown,
            scheduler=self._scheduler_here,
            watch_progress=lambda ctx: None,
            change=self._change,
            waits_for_store=False,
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
                # The error is raised outside the nursery, so that it is not wrapped in an
                # ExceptionGroup.
                error = raised
            for instance in self._instances.values():
                instance.drop()
            if self._shutdown.begun:
                self._nursery.cancel_scope.cancel()
        self._host.threads.close()
        if self._shutdown.begun:
            raise KeyboardInterrupt
        if error is not None:
            raise error
        return self._runs

    def abandon(self) -> None:
        """Cancel whatever is still running. Any thread may call this."""
        if self._token is not None:
            with contextlib.suppress(trio.RunFinishedError):
                self._token.run_sync_soon(self._shutdown.interrupt)

    async def _run_all(self) -> None:
        start = await self._with_store(self._time_in_store)
        end = self._until if isinstance(self._until, datetime) else start + self._until
        self._now = min(start, end)
        while attempt := await self._with_store(functools.partial(self._claim_next, end)):
            self._nursery.start_soon(self._perform, attempt, ended := trio.Event())
            await ended.wait()
            await self._with_store(functools.partial(self._finish, attempt))

    # In the store's thread

    def _time_in_store(self) -> datetime:
        """Return the store's time, after a first query has set the clock by the server's."""
        self._store.database.read(read_groups)
        return self._store.database.now()

    def _claim_next(self, end: datetime) -> Attempt | None:
        """Move on to the next time at which a job can start, and claim the best such job."""
        tokens, changes = int(len(self._runs) < self._max_runs), list[Unclaim]()
        while not self._shutdown.begun:
            turn = Turn(
                self._store, self._view, changes, Pull(Capacity(tokens), self._settings.routing)
            )
            turn.run()
            pulled = turn.pulled
            assert pulled is not None
            if pulled.runs:
                return Attempt(self._host, pulled.runs[0], None)
            if not tokens and pulled.has_more:
                raise RuntimeError(
                    f"run_due has made {self._max_runs} runs, the last of "
                    f"{self._runs[-1].task_id!r}, and more are due. If no task adds itself "
                    "or is retried for ever, raise max_runs"
                )
            changes, wake_at = pulled.unclaims, moment(min(pulled.wake_at, turn.tx.wake_at))
            if (
                changes
                or pulled.has_more
                or pulled.is_behind
                or turn.tx.has_ready
                or wake_at <= self._now
            ):
                continue
            if wake_at > end:
                break
            self._now = wake_at
        return None

    def _finish(self, attempt: Attempt) -> None:
        result = attempt.result
        assert result is not None
        try:
            self._record(result.with_retry() if isinstance(result, Failed) else result)
        except StoreError as error:
            # The task's failure has probably aborted the test's transaction.
            if isinstance(result, Failed):
                error.add_note(f"{attempt.task_id!r} had failed:\n{result.finish.fault.traceback}")
            raise

    def _record(self, finish: Finish) -> None:
        turn = Turn(self._store, self._view, [finish.by_the_rules()])
        try:
            turn.run()
        except WriteRefused as error:
            result: object = Refused(error)
        else:
            [result] = turn.results
        if isinstance(result, Refused):
            if (plainer := finish.fallback(result.error)) is None:
                raise result.error
            self._record(plainer)
        elif result is not True:
            raise RuntimeError(
                f"the run of {finish.task_id!r} is no longer in the store. Has the task rolled "
                "the client's transaction back, or does a scheduler run on this store?"
            )
        else:
            self._runs += (as_record(each) for each in turn.tx.written_records if each.attempt)

    def _is_one_shot(self, task_id: str) -> bool:
        found = self._store.database.read(lambda session: session.get(TASKS, [(task_id,)]))
        return all(task.one_shot for task in found)

    # On the loop

    async def _change(self, change: Change) -> object:
        await self._with_store((turn := Turn(self._store, self._view, [change])).run)
        if isinstance(result := turn.results[0], Refused):
            raise result.error
        return result

    async def _with_store(self, work: Callable[[], T]) -> T:
        open_and_work = functools.partial(self._client._opened, work)
        if (thread := self._host.lent_thread) is None:
            return await self._host.executor.call(None, self._client._run, open_and_work)
        result: T = await LentWorker(thread).submit(open_and_work).reply()
        return result

    async def _perform(self, attempt: Attempt, ended: trio.Event) -> None:
        simulated_now.set(self.now)
        self._attempt, attempt.scope = attempt, (scope := trio.CancelScope())
        with scope:
            if attempt.run.definition.has_instance:
                attempt.instance = instance = await self._instance_for(attempt.run.subject)
                ready = functools.partial(instance.ready, self._nursery.start_soon, self._on_closed)
                with instance:
                    attempt.result = await attempt.perform(ready)
            else:
                attempt.result = await attempt.perform(None)
        options = attempt.run.definition.options
        reusable = not (attempt.is_waiting or options.fresh or options.overlap is Overlap.ALLOW)
        reusable &= not isinstance(attempt.result, Failed)
        if reusable and attempt.instance is not None and attempt.run.actor is None:
            reusable = not await self._with_store(lambda: self._is_one_shot(attempt.task_id))
        if not reusable:
            await self._close_instance(attempt.run.subject.task_id)
        ended.set()

    async def _instance_for(self, task: Subject) -> Instance:
        if task.task_id in self._instances and not self._instances[task.task_id].fits(task):
            await self._close_instance(task.task_id)
        return self._instances.setdefault(task.task_id, Instance(self._host, task))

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
        return self._host.lent_thread is not None and self._host.lent_thread.is_current

    def _call_from_thread(self, call: AsyncCall[T]) -> T:
        if self._in_store_thread:
            return without_waiting(call)

        async def on_loop() -> T:
            return await self._host.executor.call(None, call)

        return trio.from_thread.run(on_loop, trio_token=self._token)


class _Scheduler(StoreClient):
    """What a run gets as `ctx.scheduler`: a client's methods, on the test's connection."""

    def __init__(self, node: SerialNode, client: StoreClient) -> None:
        super().__init__(client._database, client._caller, client._intake.carry)
        self._node = node
        self.blocking = _BlockingScheduler(self)
        self.now = node.now

    async def _run(self, work: Callable[[], T]) -> T:
        if self._node._in_store_thread:
            return work()
        return await on_trio(self._node._with_store, work)

    def _watching(self, task_id: str, timeout: float | None) -> AbstractContextManager[Watch]:
        return contextlib.nullcontext(_NoWait())


class _NoWait:
    record: RunRecord | None = None

    async def changed(self) -> None:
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

    def _call(self, call: AsyncCall[T]) -> T:
        return self._async._node._call_from_thread(call)
