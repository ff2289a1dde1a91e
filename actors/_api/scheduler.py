"""A running scheduler as its program sees it, from its own loop and from other threads."""

import contextlib
import contextvars
import functools
import queue
from collections import Counter
from collections.abc import Callable, Collection, Coroutine, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from datetime import datetime, timedelta
from typing import Any, Self, TypeVar, cast

import trio
from msgspec.structs import replace

from actors import _values as values
from actors._api.blocking import AsyncCall, BlockingCommands, blocks
from actors._api.client import Client
from actors._api.commands import Commands
from actors._api.queries import checked_id
from actors._api.waiting import Watch
from actors._clock import Clock, VirtualClock, thread_at_rest
from actors._db.database import Database
from actors._db.session import Session
from actors._db.tables import AttemptRow, NodeRow
from actors._db.urls import database_at
from actors._engine import nodes
from actors._engine.alerts import ReportMistakes
from actors._engine.carry import Carry
from actors._engine.editing import Declare
from actors._engine.history import Endings
from actors._engine.queues import queued_by_group
from actors._engine.routes import Route, RouteFlag
from actors._engine.transaction import Change
from actors._errors import ActorsError, SchedulerClosed, StoreError
from actors._forks import reset_after_fork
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
    """A running node, made by `open_scheduler`. It has a client's methods, and more.

    After the shutdown its queries still work, but a change raises `SchedulerClosed`.
    """

    _root: Root

    def __init__(self, settings: Settings, database: Database, clock: Clock) -> None:
        self._node = node = Node(settings, database, clock, self._for_this_thread)
        self._store = node.store
        self._intake = node.host.intake
        self._readers = trio.CapacityLimiter(READS_AT_ONCE)
        self._active = False
        # How many runs a virtual clock has given up waiting for.
        self._long_runs = 0
        self._waiting = 0  # The last count of due jobs, which stands in while the store fails.
        self._run_due_lock = trio.Lock()
        if isinstance(clock, VirtualClock):
            clock._followers.add(self)

    def __repr__(self) -> str:
        return f"<Scheduler on {self._node.settings.node!r}>"

    @functools.cached_property
    def blocking(self) -> "BlockingScheduler":
        """The same methods without `await`, for other threads."""
        return BlockingScheduler(self)

    async def declare(
        self, tasks: Iterable[TaskLike | TaskSpec], *, spare: Collection[str] | None = ()
    ) -> None:
        """Make these the app's declared tasks, as `tasks=` does when the scheduler opens.

        The app's other declared tasks are retired, except for the ids in `spare`; `None` spares
        them all. A task that another live node declares is retired only once that node has gone.
        """
        app = self._node.settings.app
        waiting = await self._change(Declare(await self._take_all(tasks, app), app, spare))
        if waiting is not None:
            self._node.membership.to_retire = waiting
        # The leases actor retires them later, and must first learn that other nodes are alive.
        if waiting:
            self._node.leases.send(CheckIn())
        if self._store.database.durable:  # Tasks from `add` may have new code too.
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
        """Iterate over this node's events, or one task's.

        Use it as `async with scheduler.events() as stream`, and then `async for event in stream`.
        """
        return EventStream(self._node.subscribers, None if task_id is None else checked_id(task_id))

    def listen(self, listener: Callable[[Event], object]) -> Callable[[], None]:
        """Call `listener` on the loop with each event. Return a function that removes it."""
        self._node.subscribers.listeners.append(listener)
        return functools.partial(self._node.subscribers.listeners.remove, listener)

    @property
    def node(self) -> str:
        """The name of this node."""
        return self._node.settings.node

    def tree(self, limit: int | None = None) -> TreeNode:
        """The supervision tree as it is now.

        It has at most `limit` groups, and as many tasks in each. With a limit, those that have been
        restarted come first.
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
        """Return why this node is not doing its work, or `None`. This takes at most 3 seconds."""
        node, part = self._node, "timer"
        if node.shutdown.begun and not node.subscribers.closed:
            return STOPPING
        try:
            with trio.fail_after(HEALTH_TIMEOUT):
                if (late := await self._ask(node.timer, Overdue())) > STALLED:
                    return f"the timer has stalled: it is {late.total_seconds():.0f} s late"
                part = "store"
                await node.threads.call(node.store.database.read, nodes.all_nodes)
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
        """Start no more runs until `activate`. The runs under way go on."""
        self._set_active(False)
        await trio.lowlevel.checkpoint()

    @_on_trio
    async def activate(self) -> None:
        """Start runs again. What fell due meanwhile follows each task's `catch_up`."""
        self._set_active(True)
        await trio.lowlevel.checkpoint()

    @_on_trio
    async def run_due(self) -> None:
        """Run what is due, and wait for it but not for its retries. It needs `standby`."""
        node = self._node
        self._check_open()
        if self._active:
            raise RuntimeError("run_due needs a scheduler in standby: open it with standby=True")
        if self._inside() is not None:
            raise RuntimeError("a task cannot call run_due, which would wait for that task")
        async with self._run_due_lock:
            self._set_start_cutoff(node.clock.now())
            try:
                await self._drain()
            finally:
                self._set_start_cutoff(FOREVER if self._active else EARLIEST)

    @_on_trio
    async def stop(self, grace: Duration | None = None) -> None:
        """Start nothing new, give running tasks `grace` to finish, and cancel the rest.

        The call returns when that is done, or at once if a task makes it. Calling it again can
        shorten the grace period. Cancelling the call does not cancel the shutdown.
        """
        self._begin_stop(grace)
        if self._inside() is None:
            await self._root.wait_until_stopped()

    # The node's life cycle

    async def _note_problems(self, texts: Sequence[str]) -> None:
        """Show the mistakes in this node's files on every dashboard, and raise an alert."""
        self._node.membership.problems = texts
        if self._node.settings.alerts:
            text = storable("\n".join(texts), MAX_ERROR_LENGTH)
            await self._change(ReportMistakes(self._node.settings.app, text))
        await self._ask(self._node.leases, CheckIn())

    def _begin(self) -> None:
        """Let runs start.

        No checkpoint may come between this and the user's block, or an event stream that the block
        opens first could miss events.
        """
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
        """Let the node start only the jobs that are due by `cutoff`."""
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
        """Wait for a virtual clock's due runs. One that outlasts `timeout` is awaited no more."""
        tokens = self._node.tokens
        with contextlib.suppress(SchedulerClosed):
            while True:
                self._long_runs, taken = min(self._long_runs, tokens.out), tokens.ever_taken
                with trio.move_on_after(timeout):
                    return await self._drain(self._long_runs)
                if tokens.ever_taken == taken:
                    # No new run is slow, so it is the store that does not answer.
                    if self._long_runs == tokens.out:
                        return None
                    self._long_runs = tokens.out

    async def _slow_calls_ended(self) -> bool:
        """Wait for imports and users' schedules that keep tasks from running, if there are any."""
        node = self._node
        if not node.background.calls:
            return False
        if waited := await node.threads.call(node.background.wait, RUN_DUE_IMPORT_TIMEOUT):
            node.limiter.send(Due())
        return waited

    # The tree and the load. The blocking wrapper uses the async forms, which hold up no loop.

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
        # `dict()` copies in one step, so this is safe in another thread too.
        by_group = Counter(dict(node.tokens.by_group))
        active = self._active and not node.shutdown.begun
        name, concurrency = node.settings.node, node.settings.concurrency
        return Load(name, concurrency, by_group.total(), waiting, by_group, active)

    def _count_waiting(self, session: Session) -> int:
        node = self._node

        def is_ours(route: Route) -> bool:
            is_routed_here = route.mode & RouteFlag.INCOMPLETE or node.settings.routing.runs(
                route.group
            )
            return bool(is_routed_here) and route.needs not in node.store.lacking

        queued = queued_by_group(session, micros(node.due_by()), is_ours)
        return sum(count for count, _ in queued.values())

    def _read_at_once(self, query: Callable[[Session], T], default: T) -> T:
        """Query the store without `await`. If it is failing or slow, return `default`."""
        node = self._node
        if node.store_status.fault is None:
            with contextlib.suppress(StoreError, TimeoutError):
                read = functools.partial(node.store.database.read, query)
                return node.threads.read_blocking(read, TREE_TIMEOUT)
        return default

    @_on_trio
    async def _read_if_well(self, query: Callable[[Session], T], default: T) -> T:
        """Query the store. If it is failing or slow, return `default`."""
        if self._node.store_status.fault is None:
            with contextlib.suppress(StoreError), trio.move_on_after(HEALTH_TIMEOUT):
                return await self._node.threads.call(self._store.database.read, query)
        return default

    def _checked_limit(self, limit: int | None) -> int | None:
        return None if limit is None else values.integer(limit, "limit", 0)

    # Callers and mail

    def _for_this_thread(self) -> object:
        return self if self._node.on_loop() else self.blocking

    def _check_open(self) -> None:
        if self._node.subscribers.closed:
            raise SchedulerClosed

    def _inside(self) -> str | None:
        """The id of the task whose code is calling, if that runs on this scheduler."""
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
            # An actor that has just gone idle stops, and the next pass starts another.
            with contextlib.suppress(ActorStopped):
                if error := await (actor or node.directory.actor_for(task_id, task.group)).ask(
                    letter
                ):
                    raise error
                return

    # How `Commands` and `Queries` reach the store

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
        if self._node.mode.opened:  # Before the node has opened, a slow import can hold up no run.
            for name in names:
                await self._node.threads.in_thread(find, name)

    @_on_trio
    async def _read(self, query: Callable[[Session], T]) -> T:
        node = self._node
        # An idle scheduler puts off pruning until somebody looks.
        if not node.subscribers.closed and node.should_prune(node.clock.now(), before_read=True):
            await self._flush()
            while node.store_status.is_pruning and not self._store.database.durable:
                await self._settle()
        return await node.threads.call(self._store.database.read, query, limiter=self._readers)

    @_on_trio
    async def _run(self, work: Callable[[], T]) -> T:
        return await self._node.threads.call(work)

    @_on_trio
    async def _flush(self) -> None:
        # The wait is limited, since the store may be down.
        with trio.move_on_after(1), contextlib.suppress(SchedulerClosed):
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

    def _with_live_values(self, node: NodeRow) -> NodeRow:
        own = own_row(self._node, node.identity)
        changed = {name: getattr(own, name) for name in ("problems", "pool_size", "pool_in_use")}
        return replace(node, **changed) if self._is_own(node) else node

    def _is_own(self, node: NodeRow) -> bool:
        return node.identity == self._node.membership.identity and not self._node.shutdown.begun

    def _lacking(self, session: Session) -> Collection[str]:
        return self._store.lacking


class BlockingScheduler(BlockingCommands):
    """A `Scheduler` whose methods block, for any thread but the one that runs its loop.

    `background` yields one, and so does `scheduler.blocking`. In the child of a fork, it acts as a
    client of the scheduler's store.
    """

    _async: Scheduler
    _forked: "_Forked | None" = None

    def __init__(self, scheduler: Scheduler) -> None:
        self._async = scheduler
        # The URL is resolved now, while a relative path still means the same file. Nothing connects
        # before the first use.
        url = scheduler._node.settings.store
        self._store_after_fork = None if url is None else database_at(url)
        reset_after_fork(self, BlockingScheduler._leave_to_parent)

    declare = blocks(Scheduler.declare)
    tell = blocks(Scheduler.tell)
    ask = blocks(Scheduler.ask)
    standby = blocks(Scheduler.standby)
    activate = blocks(Scheduler.activate)
    run_due = blocks(Scheduler.run_due)
    health = blocks(Scheduler.health)
    stop = blocks(Scheduler.stop)

    @property
    def blocking(self) -> Self:
        """This object itself, so that `ctx.scheduler.blocking` works in any task."""
        return self

    @property
    def node(self) -> str:
        """The name of this node."""
        return self._async.node

    def tree(self, limit: int | None = None) -> TreeNode:
        """The supervision tree as it is now, with at most `limit` groups, and tasks in each."""
        return self._call(functools.partial(self._async._tree, limit))

    def listen(self, listener: Callable[[Event], object]) -> Callable[[], None]:
        """Call `listener` on the loop with each event. Return a function that removes it."""
        return self._async.listen(listener)

    def now(self) -> datetime:
        """The time by this scheduler's clock."""
        return self._async.now()

    def load(self) -> Load:
        """How busy this node is."""
        return self._call(self._async._load)

    @contextlib.contextmanager
    def events(self, task_id: str | None = None) -> Iterator["BlockingEventStream"]:
        """Iterate over this node's events, or one task's: `with scheduler.events() as stream`."""
        stream = self._async.events(task_id)
        self._call(stream.__aenter__)
        try:
            yield BlockingEventStream(self, stream)
        finally:
            self._call(stream.__aexit__)

    def _leave_to_parent(self) -> None:
        self._forked = _Forked(self._store_after_fork, self._async._intake.carry)
        self._async = cast(Scheduler, self._forked)

    def _call(self, call: AsyncCall[T]) -> T:
        if self._forked is not None:
            return self._forked.call(call)
        if self._async._node.on_loop():
            raise RuntimeError(
                "this blocking call would hang the event loop that it is made on: await the "
                "scheduler's own method, or make the call from another thread"
            )
        # This thread runs another trio loop, so trio would refuse the call. Use a third thread.
        if trio.lowlevel.in_trio_run():
            outcomes = queue.SimpleQueue[Any]()
            work = functools.partial(contextvars.copy_context().run, self._call, call)
            trio.lowlevel.start_thread_soon(work, outcomes.put)
            return cast(T, outcomes.get().unwrap())
        try:
            return trio.from_thread.run(
                self._on_loop, call, trio_token=self._async._node.trio_token
            )
        except (trio.RunFinishedError, trio.Cancelled):
            pass  # The scheduler's loop has ended, or is ending.
        return trio.run(call)  # A query still works, and a change raises SchedulerClosed.

    async def _on_loop(self, call: AsyncCall[T]) -> T:
        if self._async._inside() is None:
            return await call()
        with thread_at_rest(self._async._node.clock):
            return await call()


class BlockingEventStream(Iterator[Event]):
    """An `EventStream` to iterate over with a plain `for`."""

    def __init__(self, scheduler: BlockingScheduler, stream: EventStream) -> None:
        self._scheduler = scheduler
        self._stream = stream

    @property
    def dropped(self) -> int:
        """How many events were lost because the reader fell behind."""
        return self._stream.dropped

    def __next__(self) -> Event:
        async def read() -> Event | None:
            return await anext(self._stream, None)

        with contextlib.suppress(SchedulerClosed):
            if event := self._scheduler._call(read):
                return event
        raise StopIteration


class _Forked:
    """Stands in for a scheduler in the child of a fork, where the scheduler's thread is gone.

    It has the methods of a client of the same store, and refuses the others.
    """

    def __init__(self, database: Database | None, carry: Carry) -> None:
        self._durable = None if database is None else Client(database, None, carry)

    def __getattr__(self, name: str) -> Any:
        if not hasattr(commands := self._client()._async, name):
            raise RuntimeError(
                "this scheduler was opened before a fork, and runs in the parent process: "
                f"{name.lstrip('_')} can be called only there"
            )
        return getattr(commands, name)

    def call(self, call: AsyncCall[T]) -> T:
        return self._client()._call(call)

    def _client(self) -> Client:
        if self._durable is None:
            raise RuntimeError(
                "this scheduler was opened before a fork, and its tasks are in the memory of the "
                "parent process: give it a durable store, or open it after the fork"
            )
        return self._durable
