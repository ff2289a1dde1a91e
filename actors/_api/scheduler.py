"""A running scheduler, as its host sees it."""

import contextlib
import functools
from collections import Counter
from collections.abc import Callable, Collection, Coroutine, Iterable, Sequence
from contextlib import AbstractContextManager
from datetime import datetime, timedelta
from typing import Any, TypeVar, cast

import trio
from msgspec.structs import replace

import actors
from actors import _values as values
from actors._api.commands import Commands
from actors._api.queries import checked_id
from actors._api.waiting import Watch
from actors._clock import Clock, VirtualClock
from actors._db.database import Database
from actors._db.session import Session
from actors._db.tables import AttemptRow, NodeRow
from actors._engine import nodes
from actors._engine.alerts import ReportMistakes
from actors._engine.editing import Declare
from actors._engine.history import Endings
from actors._engine.queues import queued_by_group
from actors._engine.routes import Mode, Route
from actors._engine.transaction import Change
from actors._errors import ActorsError, SchedulerClosed, StoreError
from actors._loops.bridge import on_trio
from actors._model.failure import MAX_ERROR_LENGTH, storable
from actors._model.reports import Event, GroupInfo, Load, TreeNode
from actors._model.times import micros, moment
from actors._node.leases import own_row
from actors._node.mail import unreachable
from actors._node.messages import CheckIn, CodeChanged, Drain, Due, Letter, Overdue, TaskState
from actors._node.node import Node
from actors._node.settings import Settings
from actors._node.snapshot import Idle, read_idle, snapshot
from actors._node.subscribers import EventStream
from actors._tasks.current import activity
from actors._tasks.names import find
from actors._tasks.spec import TaskSpec
from actors._tasks.task import TaskLike
from actors._values import EARLIEST, FOREVER, Duration
from actors.core import ActorStopped, Child, Question, Root

T = TypeVar("T")
Method = TypeVar("Method", bound=Callable[..., Coroutine[Any, Any, Any]])

READS_AT_ONCE = 4
MAX_RESTARTED = 1000
HEALTH_TIMEOUT = 3
STOPPING = "it is stopping: nothing new starts, and the runs under way have their grace period"
STALLED = timedelta(seconds=10)

TREE_TIMEOUT = 1
"""Seconds for which `tree` and `load` wait for the store."""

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

    def __init__(self, settings: Settings, database: Database, clock: Clock) -> None:
        self._node = node = Node(settings, database, clock, self._for_this_thread)
        self._store = node.store
        self._intake = node.host.intake
        self._readers = trio.CapacityLimiter(READS_AT_ONCE)
        self._active = False
        self._long_runs = 0
        self._waiting = 0  # The last count, which stands in while the store fails.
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
        A task that another live node declares is retired only when that node has gone.
        """
        app = self._node.settings.app
        waiting = await self._change(Declare(await self._take_all(tasks, app), app, spare))
        if waiting is not None:
            self._node.membership.to_retire = waiting
        if waiting:  # The leases actor retires them, and has to know that it is not alone.
            self._node.leases.send(CheckIn())
        if self._store.database.durable:  # tasks from `add` may have new code too
            self._node.store_actor.send(CodeChanged())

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

    def listen(self, listener: Callable[[Event], object]) -> Callable[[], None]:
        """Have it called on the loop with each event, like `on_event`. Return how to stop that."""
        self._node.subscribers.listeners.append(listener)
        return functools.partial(self._node.subscribers.listeners.remove, listener)

    @property
    def node(self) -> str:
        """The name of this node."""
        return self._node.settings.node

    def tree(self, limit: int | None = None) -> TreeNode:
        """The supervision tree as it is now, with at most `limit` groups, and tasks in each.

        With a limit, those that have been restarted come first.
        """
        idle = Idle()
        if self._checked_limit(limit) != 0:
            idle = self._read_at_once(self._idle_query(limit), idle)
        return snapshot(self._node, self._root, idle, limit)

    def now(self) -> datetime:
        """The time by this scheduler's clock."""
        return self._node.clock.now()

    def load(self) -> Load:
        """How busy this node is."""
        return self._load_with(self._read_at_once(self._count_waiting, self._waiting))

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
                await node.threads.read(node.store.database.read, nodes.all_nodes)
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
        names = sorted({*paused, *node.groups.children, *(await self._idle(0)).counts})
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
        """Tell every dashboard on the store what is wrong in this node's files, and alert."""
        self._node.membership.problems = texts
        if self._node.settings.alerts:
            text = storable("\n".join(texts), MAX_ERROR_LENGTH)
            await self._change(ReportMistakes(self._node.settings.app, text))
        await self._ask(self._node.leases, CheckIn())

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
            node.limiter.send(Due())

    async def _drain(self, except_runs: int = 0) -> None:
        """Wait until all that is due has run, and its results are written."""
        limiter, drain = self._node.limiter, Drain(except_runs)
        # A result can make more work due, such as the next job of a catch-up.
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
        if not node.background.calls:
            return False
        if waited := await node.threads.read(node.background.wait, RUN_DUE_IMPORT_TIMEOUT):
            node.limiter.send(Due())
        return waited

    async def _tree(self, limit: int | None) -> TreeNode:
        idle = await self._idle(limit) if self._checked_limit(limit) != 0 else Idle()
        return snapshot(self._node, self._root, idle, limit)

    async def _idle(self, limit: int | None) -> Idle:
        return await self._read_if_well(self._idle_query(limit), Idle())

    def _idle_query(self, limit: int | None) -> Callable[[Session], Idle]:
        restarted = list(self._node.directory.restarts)[:MAX_RESTARTED] if limit else []
        return functools.partial(read_idle, limit=limit, first=restarted)

    async def _load(self) -> Load:
        return self._load_with(await self._read_if_well(self._count_waiting, self._waiting))

    def _load_with(self, waiting: int) -> Load:
        node, self._waiting = self._node, waiting
        by_group = Counter(dict(node.tokens.by_group))  # dict() copies at one go, also in a thread.
        active = self._active and not node.shutdown.begun
        name, concurrency = node.settings.node, node.settings.concurrency
        return Load(name, concurrency, by_group.total(), waiting, by_group, active)

    def _count_waiting(self, session: Session) -> int:
        node = self._node

        def is_ours(route: Route) -> bool:
            is_routed_here = route.mode & Mode.INCOMPLETE or node.settings.routing.runs(route.group)
            return bool(is_routed_here) and route.needs not in node.store.lacking

        queued = queued_by_group(session, micros(node.due_by()), is_ours)
        return sum(count for count, _ in queued.values())

    def _read_at_once(self, query: Callable[[Session], T], default: T) -> T:
        """For a method that cannot await. What this node has in memory can be shown in any case."""
        node = self._node
        if node.store_status.fault is None:
            with contextlib.suppress(StoreError, TimeoutError):
                read = functools.partial(node.store.database.read, query)
                return node.threads.read_blocking(read, TREE_TIMEOUT)
        return default

    @_on_trio
    async def _read_if_well(self, query: Callable[[Session], T], default: T) -> T:
        if self._node.store_status.fault is None:
            with contextlib.suppress(StoreError), trio.move_on_after(HEALTH_TIMEOUT):
                return await self._node.threads.read(self._store.database.read, query)
        return default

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
                task = TaskState.of(await self._view(task_id))
                if error := unreachable(task_id, task):
                    raise error
            if node.shutdown.runs_ended:
                raise SchedulerClosed
            with contextlib.suppress(ActorStopped):  # it has just gone idle: start another
                if error := await (actor or node.directory.actor_for(task_id, task.group)).ask(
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
        return self._ask(self._node.store_actor, change)

    @_on_trio
    async def _import(self, names: list[str]) -> None:
        if self._node.mode.opened:  # until then there is nothing that an import could hold up
            for name in names:
                await self._node.threads.in_thread(find, name)

    @_on_trio
    async def _read(self, query: Callable[[Session], T]) -> T:
        node = self._node
        # An idle scheduler has no reason to prune, until somebody looks.
        if not node.subscribers.closed and node.should_prune(node.clock.now(), looking=True):
            await self._flush()
            while node.store_status.is_pruning and not self._store.database.durable:
                await self._settle()
        return await node.threads.read(self._store.database.read, query, limiter=self._readers)

    @_on_trio
    async def _run(self, work: Callable[[], T]) -> T:
        return await self._node.threads.read(work)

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

    def _endings_of(self, task_id: str) -> Endings:
        return self._node.subscribers.handles.setdefault(task_id, Endings())

    def _if_kept(self, run: AttemptRow | None) -> AttemptRow | None:
        keep = self._node.settings.keep
        return run if run and moment(run.finished_at) + keep >= self.now() else None

    def _live_nodes(self, session: Session) -> list[NodeRow]:
        node, identity = self._node, self._node.membership.identity
        others = [each for each in super()._live_nodes(session) if each.identity != identity]
        return others if node.shutdown.begun else [own_row(node, identity), *others]

    def _as_it_is(self, node: NodeRow) -> NodeRow:
        own = own_row(self._node, node.identity)
        changed = {name: getattr(own, name) for name in ("problems", "pool_size", "pool_in_use")}
        return replace(node, **changed) if self._is_own(node) else node

    def _is_own(self, node: NodeRow) -> bool:
        return node.identity == self._node.membership.identity and not self._node.shutdown.begun

    def _lacking(self, session: Session) -> Collection[str]:
        return self._store.lacking
