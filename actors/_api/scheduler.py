"""A running scheduler, as its host sees it."""

import contextlib
import functools
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from contextlib import AbstractContextManager
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any, TypeVar

import trio

from actors import _values as values
from actors._api.commands import Commands
from actors._api.queries import checked_id
from actors._api.waiting import Watch
from actors._errors import ActorsError, SchedulerClosed
from actors._model.reports import GroupInfo, Load, RunRecord, TreeNode
from actors._model.rules.add import Add, Declare
from actors._model.transaction import Change
from actors._run.attempt import inside
from actors._tasks.spec import TaskSpec
from actors._tasks.task import TaskLike
from actors._tree.mail import unreachable
from actors._tree.messages import ChangedOutside, Drain, Fetch, Flush, Letter, Overdue
from actors._tree.node import Node
from actors._tree.offload import offload
from actors._tree.root import snapshot
from actors._tree.subscribers import EventStream
from actors._values import EARLIEST, FOREVER, Duration
from actors.core import ActorStopped, Child, Question, Root
from actors.stores._contract import Lacking

if TYPE_CHECKING:
    from actors._api.blocking import BlockingScheduler

T = TypeVar("T")

READS_AT_ONCE = 4
HEALTH_TIMEOUT = 3
STALLED = timedelta(seconds=10)


class Scheduler(Commands):
    """Made by `open_scheduler`. After shutdown it can still be read, but not changed."""

    _root: Root

    def __init__(self, node: Node) -> None:
        self._node = node
        self._gateway = node.gateway
        self._intake = node.intake
        self._readers = trio.CapacityLimiter(READS_AT_ONCE)
        self._active = False
        self._ticking = trio.Lock()

    def __repr__(self) -> str:
        return f"<Scheduler on {self._node.settings.node!r}>"

    @functools.cached_property
    def blocking(self) -> "BlockingScheduler":
        """The same methods without `await`, for other threads."""
        from actors._api.blocking import BlockingScheduler

        return BlockingScheduler(self)

    async def declare(
        self, tasks: Iterable[TaskLike | TaskSpec], *, spare: Collection[str] | None = ()
    ) -> None:
        """Make these the app's declared tasks, as `tasks=` does when the scheduler opens.

        Others that it has declared are retired, except the ids in `spare`; `None` spares them all.
        """
        app = self._node.settings.app
        declaration = Declare(self._intake.take_all(tasks, app), app, spare)
        self._gateway.code.forget()
        await self._change(declaration)
        if self._gateway.store.durable:  # tasks from `add` may have new code too
            self._node.store.send(ChangedOutside())

    async def wait(self, id: str) -> RunRecord:
        self._refuse_from_inside(id, "wait for")
        return await super().wait(id)

    wait.__doc__ = Commands.wait.__doc__

    async def tell(self, id: str, message: object) -> None:
        """Put a message in the task's mailbox on this node, for its `receive`."""
        await self._post(id, Letter(message, None))

    async def ask(self, id: str, message: object) -> Any:
        """Like `tell`, but return what `receive` returns, or raise what it raises."""
        self._refuse_from_inside(id, "ask")
        question: Question[object] = Question(message)
        await self._post(id, Letter(message, question))
        return await question.reply()

    def events(self, task_id: str | None = None) -> EventStream:
        """This node's events, or one task's: `async with scheduler.events() as stream`."""
        return EventStream(self._node.subscribers, None if task_id is None else checked_id(task_id))

    def tree(self, limit: int | None = None) -> TreeNode:
        """The supervision tree as it is now, with at most `limit` groups, and tasks in each."""
        return snapshot(self._root, None if limit is None else values.integer(limit, "limit", 0))

    def now(self) -> datetime:
        """The time by this scheduler's clock."""
        return self._node.clock.now()

    def load(self) -> Load:
        """How busy this node is."""
        node = self._node
        by_group = Counter(token.group for token in tuple(node.tokens))
        active = self._active and not node.shutdown.begun
        return Load(
            node.settings.node,
            node.settings.concurrency,
            by_group.total(),
            node.queue_length,
            by_group,
            active,
        )

    async def health(self) -> str | None:
        """Why this node is not doing its work, or `None` if it is. It takes 3 seconds at most."""
        node, part = self._node, "timer"
        try:
            with trio.fail_after(HEALTH_TIMEOUT):
                if (late := await self._ask(node.timer, Overdue())) > STALLED:
                    return f"the timer has stalled: it is {late.total_seconds():.0f} s late"
                part = "store"
                await offload(node, node.gateway.store.members)
        except trio.TooSlowError:
            return f"the {part} has not answered for {HEALTH_TIMEOUT} s"
        except ActorsError as error:
            return str(error)
        return node.store_fault

    async def groups(self) -> list[GroupInfo]:
        node = self._node
        paused = {group.name for group in await super().groups()}
        limits = {name: group.concurrency for name, group in node.settings.groups.items()}
        names = sorted({*paused, *node.groups.children})
        return [GroupInfo(name, name in paused, limits.get(name)) for name in names]

    groups.__doc__ = Commands.groups.__doc__

    async def standby(self) -> None:
        """Start no more runs until `activate`. Those under way go on."""
        self._set_active(False)
        await trio.lowlevel.checkpoint()

    async def activate(self) -> None:
        """Start runs again. What fell due meanwhile follows each task's `catch_up`."""
        self._set_active(True)
        await trio.lowlevel.checkpoint()

    async def run_due(self) -> None:
        """In standby: run what is due already, and wait for it, but not for its retries."""
        node = self._node
        self._check_open()
        if self._active:
            raise RuntimeError("run_due needs a scheduler in standby: open it with standby=True")
        if self._inside() is not None:
            raise RuntimeError("a task cannot call run_due, which would wait for that task")
        async with self._ticking:
            node.set_gate(node.clock.now())
            try:
                await self._ask(node.store, Flush())
                # A result can make more work due, such as the next occurrence of a catch-up.
                while await self._ask(node.limiter, Drain()):
                    await self._ask(node.store, Flush())
                await self._ask(node.store, Flush())
                await self._ask(node.events, Flush())
            finally:
                node.set_gate(FOREVER if self._active else EARLIEST)

    async def stop(self, grace: Duration | None = None) -> None:
        """Start nothing new, give running tasks `grace` to finish, and cancel the rest.

        It returns when that is done; called by a task, at once. Calling it again can shorten the
        grace. Cancelling the call does not call the shutdown off.
        """
        self._begin_stop(grace)
        if self._inside() is None:
            await self._root.wait_until_stopped()

    def _begin_stop(self, grace: Duration | None = None) -> None:
        checked = None if grace is None else values.duration(grace, "grace", zero=True)
        if checked is not None or not self._node.shutdown.begun:
            self._node.begin_shutdown(checked)
        self._root.stop()

    def _set_active(self, active: bool) -> None:
        self._check_open()
        self._active = active
        self._node.set_gate(FOREVER if active else EARLIEST)

    def _check_open(self) -> None:
        if self._node.subscribers.closed:
            raise SchedulerClosed

    def _inside(self) -> str | None:
        """The id of the task whose code is calling."""
        caller = inside.get()
        return caller[1] if caller is not None and caller[0] is self._node else None

    def _refuse_from_inside(self, task_id: str, verb: str) -> None:
        if self._inside() == checked_id(task_id):
            raise RuntimeError(f"{task_id!r} cannot {verb} itself: that would never return")

    async def _post(self, task_id: str, letter: Letter) -> None:
        node = self._node
        self._check_open()
        while True:
            row = None
            if checked_id(task_id) not in node.tasks:
                row = await self._read(lambda: self._row(task_id))
                if error := unreachable(task_id, row):
                    raise error
            if node.shutdown.runs_ended:
                raise SchedulerClosed
            actor = node.tasks[task_id] if row is None else node.actor_for(row)
            if row is not None:
                node.store.send(Fetch(task_id))
            with contextlib.suppress(ActorStopped):  # it has just left the cache: wake another
                if error := await actor.ask(letter):
                    raise error
                return

    async def _ask(self, actor: Child[Any], message: object) -> Any:
        self._check_open()
        try:
            return await actor.ask(message)
        except ActorStopped:
            raise SchedulerClosed from None

    async def _change(self, change: Change) -> Any:
        code = self._gateway.code
        added = change.additions if code.lacking.code and isinstance(change, Add) else ()
        if added and any(each.definition.code.name in code.lacking.code for each in added):
            code.forget()  # the code that was missing is evidently back
            self._node.store.send(ChangedOutside())
        return await self._ask(self._node.store, change)

    async def _read(self, query: Callable[[], T]) -> T:
        # An idle scheduler has no reason to prune, until somebody looks.
        if not self._node.subscribers.closed and self._node.should_prune(self._node.clock.now()):
            await self._flush()
        return await offload(self._node, query, limiter=self._readers)

    async def _flush(self) -> None:
        with trio.move_on_after(1), contextlib.suppress(SchedulerClosed):  # the store may be down
            await self._ask(self._node.store, Flush())
            await self._ask(self._node.events, Flush())

    def _watching(self, task_id: str) -> AbstractContextManager[Watch]:
        return self._node.subscribers.watching(task_id)

    def _lacking(self) -> Lacking:
        return self._gateway.code.lacking
