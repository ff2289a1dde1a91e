"""A running scheduler, as its host sees it."""

import contextlib
import functools
from collections import Counter
from collections.abc import Callable, Collection, Coroutine, Iterable, Sequence
from contextlib import AbstractContextManager
from datetime import datetime, timedelta
from typing import Any, TypeVar, cast

import trio

import actors
from actors import _values as values
from actors._api.commands import Commands
from actors._api.queries import checked_id
from actors._api.waiting import Watch
from actors._clock import Clock, VirtualClock
from actors._errors import ActorsError, SchedulerClosed, StoreError
from actors._loops.bridge import on_trio
from actors._model.reports import GroupInfo, Load, TreeNode
from actors._model.routing import Routing
from actors._model.rules.edit import Declare
from actors._model.rules.nodes import NoteProblems, Problems
from actors._model.transaction import Change
from actors._tasks.current import activity
from actors._tasks.names import find, without_imports
from actors._tasks.spec import TaskSpec
from actors._tasks.task import TaskLike
from actors._tree.mail import unreachable
from actors._tree.messages import CodeChanged, Drain, Due, Letter, Overdue
from actors._tree.node import Node
from actors._tree.settings import Settings
from actors._tree.snapshot import Listing, snapshot
from actors._tree.subscribers import EventStream
from actors._values import EARLIEST, FOREVER, Duration
from actors.core import ActorStopped, Child, Question, Root
from actors.stores._contract import Lacking, Store

T = TypeVar("T")
Method = TypeVar("Method", bound=Callable[..., Coroutine[Any, Any, Any]])

READS_AT_ONCE = 4
HEALTH_TIMEOUT = 3
STOPPING = "it is stopping: nothing new starts, and the runs under way have their grace period"
STALLED = timedelta(seconds=10)

TREE_TIMEOUT = 1
"""Seconds for which `tree` waits for the store's list of idle tasks."""

RUN_DUE_IMPORT_TIMEOUT = 60
"""Seconds for which `run_due` waits for a due task's import."""


def _on_trio(method: Method) -> Method:
    """Let an asyncio task call a method that needs trio."""

    @functools.wraps(method)
    async def call(self: "Scheduler", /, *args: Any, **kwargs: Any) -> Any:
        if trio.lowlevel.in_trio_task():
            return await method(self, *args, **kwargs)
        if not (self._node.on_loop() or self._node.subscribers.closed):
            raise RuntimeError(
                "this scheduler runs on another thread's event loop: call scheduler.blocking in a "
                "thread, or use actors.connect_async"
            )
        return await on_trio(functools.partial(method, self, *args, **kwargs))

    return cast(Method, call)


class Scheduler(Commands):
    """Made by `open_scheduler`. After shutdown it can still be read, but not changed."""

    _root: Root

    def __init__(self, settings: Settings, store: Store, clock: Clock) -> None:
        self._node = node = Node(settings, store, clock, self._for_this_thread)
        self._gateway = node.gateway
        self._intake = node.host.intake
        self._readers = trio.CapacityLimiter(READS_AT_ONCE)
        self._active = False
        self._long_runs = 0
        self._ticking = trio.Lock()
        if isinstance(clock, VirtualClock):
            clock._followers.add(self)

    def __repr__(self) -> str:
        return f"<Scheduler on {self._node.settings.node!r}>"

    @functools.cached_property
    def blocking(self) -> "actors.BlockingScheduler":
        """The same methods without `await`, for other threads."""
        return actors.BlockingScheduler(self)  # by its public name, since it is built on this class

    async def declare(
        self, tasks: Iterable[TaskLike | TaskSpec], *, spare: Collection[str] | None = ()
    ) -> None:
        """Make these the app's declared tasks, as `tasks=` does when the scheduler opens.

        Others that it has declared are retired, except the ids in `spare`; `None` spares them all.
        """
        app = self._node.settings.app
        await self._change(Declare(await self._take_all(tasks, app), app, spare))
        if self._gateway.store.durable:  # tasks from `add` may have new code too
            self._node.user_calls.forget()
            self._node.store.send(CodeChanged())

    @_on_trio
    async def tell(self, id: str, message: object) -> None:
        """Put a message in the task's mailbox on this node, for its `receive`."""
        await self._deliver(id, Letter(message, None))

    @_on_trio
    async def ask(self, id: str, message: object) -> Any:
        """Like `tell`, but return what `receive` returns, or raise what it raises."""
        self._refuse_from_inside(id, "ask")
        question: Question[object] = Question(message)
        await self._deliver(id, Letter(message, question))
        return await question.reply()

    def events(self, task_id: str | None = None) -> EventStream:
        """This node's events, or one task's: `async with scheduler.events() as stream`."""
        return EventStream(self._node.subscribers, None if task_id is None else checked_id(task_id))

    def tree(self, limit: int | None = None) -> TreeNode:
        """The supervision tree as it is now, with at most `limit` groups, and tasks in each."""
        node = self._node
        unfinished: Listing = ()
        if self._checked_limit(limit) != 0 and node.store_status.fault is None:
            with contextlib.suppress(TimeoutError):
                unfinished = node.threads.read_blocking(self._list_unfinished, TREE_TIMEOUT)
        return snapshot(node, self._root, unfinished, limit)

    def now(self) -> datetime:
        """The time by this scheduler's clock."""
        return self._node.clock.now()

    def load(self) -> Load:
        """How busy this node is."""
        node = self._node
        by_group = Counter(dict(node.tokens.by_group))  # dict() copies at one go, also in a thread
        waiting = 0 if node.start_cutoff is EARLIEST else max(0, node.store_status.waiting)
        return Load(
            node.settings.node,
            node.settings.concurrency,
            by_group.total(),
            waiting,
            by_group,
            self._active and not node.shutdown.begun,
        )

    @_on_trio
    async def health(self) -> str | None:
        """Why this node is not doing its work, or `None` if it is. It takes 3 seconds at most."""
        node, part = self._node, "timer"
        if node.shutdown.begun and not node.subscribers.closed:
            return STOPPING
        try:
            with trio.fail_after(HEALTH_TIMEOUT):
                if (late := await self._ask(node.timer, Overdue())) > STALLED:
                    return f"the timer has stalled: it is {late.total_seconds():.0f} s late"
                part = "store"
                await node.threads.read(node.gateway.store.members)
        except trio.TooSlowError:
            silent = f"the {part} has not answered for {HEALTH_TIMEOUT} s"
            return STOPPING if node.shutdown.begun else silent
        except ActorsError as error:
            return str(error)
        return node.store_status.fault

    async def groups(self) -> list[GroupInfo]:
        node = self._node
        paused = {group.name for group in await super().groups()}
        limits = {name: group.concurrency for name, group in node.settings.groups.items()}
        names = sorted(
            {*paused, *node.groups.children, *(group for _, group in await self._unfinished())}
        )
        return [GroupInfo(name, name in paused, limits.get(name)) for name in names]

    groups.__doc__ = Commands.groups.__doc__

    @_on_trio
    async def standby(self) -> None:
        """Start no more runs until `activate`. Those under way go on."""
        self._set_active(False)
        await trio.lowlevel.checkpoint()

    @_on_trio
    async def activate(self) -> None:
        """Start runs again. What fell due meanwhile follows each task's `catch_up`."""
        self._set_active(True)
        await trio.lowlevel.checkpoint()

    @_on_trio
    async def run_due(self) -> None:
        """In standby: run what is due already, and wait for it, but not for its retries."""
        node = self._node
        self._check_open()
        if self._active:
            raise RuntimeError("run_due needs a scheduler in standby: open it with standby=True")
        if self._inside() is not None:
            raise RuntimeError("a task cannot call run_due, which would wait for that task")
        async with self._ticking:
            self._set_start_cutoff(node.clock.now())
            try:
                await self._drain()
            finally:
                self._set_start_cutoff(FOREVER if self._active else EARLIEST)

    @_on_trio
    async def stop(self, grace: Duration | None = None) -> None:
        """Start nothing new, give running tasks `grace` to finish, and cancel the rest.

        It returns when that is done; called by a task, at once. Calling it again can shorten the
        grace. Cancelling the call does not call the shutdown off.
        """
        self._begin_stop(grace)
        if self._inside() is None:
            await self._root.wait_until_stopped()

    async def _note_problems(self, texts: Sequence[str]) -> None:
        """Tell every dashboard on the store what is wrong in this node's files."""
        name, started_at = self._node.settings.node, self._node.membership.started_at
        await self._change(NoteProblems(Problems(name, started_at, texts)))

    def _begin(self) -> None:
        """No checkpoint may follow, so that a stream which the block opens first misses nothing."""
        self._set_start_cutoff(self._node.mode.start_cutoff, opens=True)

    def _begin_stop(self, grace: Duration | None = None) -> None:
        if grace is not None:
            self._node.shutdown.begin(values.duration(grace, "grace", zero=True).total_seconds())
        elif not self._node.shutdown.begun:
            self._node.shutdown.begin()
        self._root.stop()

    def _set_active(self, active: bool) -> None:
        self._check_open()
        self._active = active
        self._set_start_cutoff(FOREVER if active else EARLIEST)

    def _set_start_cutoff(self, cutoff: datetime, *, opens: bool = False) -> None:
        node, mode = self._node, self._node.mode
        later, mode.start_cutoff = cutoff > mode.start_cutoff, cutoff
        mode.opened |= opens
        if mode.opened and (later or opens):
            mode.since = node.clock.now()
            node.limiter.send(Due(afresh=True))

    async def _drain(self, except_runs: int = 0) -> None:
        """Wait until all that is due has run, and its results are written."""
        limiter, drain = self._node.limiter, Drain(except_runs)
        # A result can make more work due, such as the next occurrence of a catch-up.
        before, taken = -1, await self._ask(limiter, drain)
        while taken != before or await self._slow_calls_ended():
            await self._settle()
            before, taken = taken, await self._ask(limiter, drain)
        await self._settle()

    async def _wait_until_idle(self, timeout: float) -> None:
        """For a virtual clock. Runs that outlast `timeout` are not waited for again."""
        tokens = self._node.tokens
        with contextlib.suppress(SchedulerClosed):
            while True:
                self._long_runs, taken = min(self._long_runs, tokens.out), tokens.ever_taken
                with trio.move_on_after(timeout):
                    return await self._drain(self._long_runs)
                if tokens.ever_taken == taken:
                    if self._long_runs == tokens.out:  # so it is the store that does not answer
                        return None
                    self._long_runs = tokens.out

    async def _slow_calls_ended(self) -> bool:
        """Wait for imports and users' schedules that keep tasks from running, if there are any."""
        node = self._node
        if not node.user_calls.calls:
            return False
        if waited := await node.threads.read(node.user_calls.wait_for_slow, RUN_DUE_IMPORT_TIMEOUT):
            node.store.send(CodeChanged())
        return waited

    async def _tree(self, limit: int | None) -> TreeNode:
        unfinished = await self._unfinished() if self._checked_limit(limit) != 0 else ()
        return snapshot(self._node, self._root, unfinished, limit)

    @_on_trio
    async def _unfinished(self) -> Listing:
        return await self._node.threads.read(self._list_unfinished, scans=True)

    def _list_unfinished(self) -> Listing:
        store, limit = self._gateway.store, self._node.settings.cache_size
        try:
            return without_imports(lambda: store._list_unfinished(limit))
        except StoreError:  # the actors that are in memory can still be shown
            return ()

    def _checked_limit(self, limit: int | None) -> int | None:
        return None if limit is None else values.integer(limit, "limit", 0)

    def _for_this_thread(self) -> object:
        return self if self._node.on_loop() else self.blocking

    def _check_open(self) -> None:
        if self._node.subscribers.closed:
            raise SchedulerClosed

    def _inside(self) -> str | None:
        """The id of the task whose code is calling."""
        caller = activity.get()
        return caller.task_id if caller is not None and caller.host is self._node.host else None

    def _refuse_from_inside(self, task_id: str, verb: str) -> None:
        if self._inside() == checked_id(task_id):
            raise RuntimeError(f"{task_id!r} cannot {verb} itself: that would never return")

    async def _deliver(self, task_id: str, letter: Letter) -> None:
        node = self._node
        self._check_open()
        while True:
            actor = node.directory.actors.get(checked_id(task_id))
            if actor is None:
                row = await self._read(lambda: self._row(task_id))
                if error := unreachable(task_id, row):
                    raise error
            if node.shutdown.runs_ended:
                raise SchedulerClosed
            with contextlib.suppress(ActorStopped):  # it has just gone idle: start another
                if error := await (actor or node.directory.actor_for(task_id, row.group)).ask(
                    letter
                ):
                    raise error
                return

    @_on_trio
    async def _ask(self, actor: Child[Any], message: object) -> Any:
        self._check_open()
        try:
            return await actor.ask(message)
        except ActorStopped:
            raise SchedulerClosed from None

    def _change(self, change: Change) -> Coroutine[Any, Any, Any]:
        return self._ask(self._node.store, change)

    @_on_trio
    async def _import(self, names: list[str]) -> None:
        if self._node.mode.opened:  # until then there is nothing that an import could hold up
            for name in names:
                await self._node.threads.in_thread(find, name)

    @_on_trio
    async def _read(self, query: Callable[[], T], *, scans: bool = False) -> T:
        # An idle scheduler has no reason to prune, until somebody looks.
        if not self._node.subscribers.closed and self._node.should_prune(self._node.clock.now()):
            await self._flush()
        return await self._node.threads.read(query, limiter=self._readers, scans=scans)

    @_on_trio
    async def _flush(self) -> None:
        with trio.move_on_after(1), contextlib.suppress(SchedulerClosed):  # the store may be down
            await self._settle()

    async def _settle(self) -> None:
        self._check_open()
        try:
            await self._node.flush()
        except ActorStopped:
            raise SchedulerClosed from None

    def _watching(self, task_id: str, timeout: float | None) -> AbstractContextManager[Watch]:
        self._refuse_from_inside(task_id, "wait for")
        return self._node.subscribers.watching(task_id, timeout)

    def _live_nodes(self) -> list[Routing]:
        own = [] if self._node.shutdown.begun else [self._node.settings.routing]
        return own + super()._live_nodes()

    def _lacking(self) -> Lacking:
        return self._gateway.code.lacking
