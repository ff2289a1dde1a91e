"""The actor of one task. It is in memory while it has a run, mail or a live instance."""

import functools
from collections.abc import Awaitable, Callable, Iterator
from typing import Any

import trio
from msgspec import structs

from actors._engine.finishing import Finish, Report
from actors._engine.runs import Run
from actors._errors import SchedulerClosed
from actors._model.enums import EventKind, Outcome
from actors._node import messages as m
from actors._node.holder import InstanceHolder
from actors._node.mail import refusal, refuse_waiting
from actors._node.node import Node
from actors._run.attempt import LOST, Attempt, CancelReason, Failed
from actors._run.durable.link import StoreLink
from actors._run.host import logger
from actors._run.instance import Instance
from actors._run.progress import Reported, pass_on
from actors._values import ZERO
from actors.core import Actor, Child


class TaskActor(Actor[object]):
    """Every message updates what the actor knows, and `_reconcile` then acts on all of it."""

    shutdown = float("inf")  # The grace period of `Groups` is the only limit.

    task: m.TaskState | None = None
    _task_known = False
    _attempts: tuple[Attempt, ...] = ()
    _holder: InstanceHolder | None = None
    _busy = False
    # This exists during an orderly stop, and is set once the actor is idle.
    _idle: trio.Event | None = None

    def __init__(self, node: Node, group: Child[Any]) -> None:
        self._node = node
        self._group = group

    def started(self) -> None:
        if self.mailbox.has_deferred:
            self._holder = InstanceHolder(self._node, self)
            self._set_busy(True)
        elif start := self.mailbox._take_if_alone(m.Start):  # A run need not wait for a turn.
            self._on_start(start)
            return
        elif self.mailbox.unread:
            return
        self._node.store_actor.send(m.Reread([self.mailbox.name]))

    def receive(self, message: object) -> Exception | None:
        return _HANDLERS[type(message)](self, message)

    # One run, in the order of its steps

    def _on_start(self, start: m.Start) -> None:
        run = start.run
        if self._attempts or self._holder is not None:
            self._set_task(start.task)
            self._sync_attempts(self.mailbox.name, start.task)
            self._node.idle.discard(self.mailbox)
        self.task, self._task_known = start.task, True
        instance = None
        if run.definition.has_instance:
            self._holder = self._holder or InstanceHolder(self._node, self)
            instance = self._holder.instance_for_run(run)
        attempt = Attempt(self._node.host, run, instance)
        self._attempts += (attempt,)
        attempt.scope = self.mailbox._spawn_in_slot(TaskActor._run, attempt)
        if self._holder is not None:
            self._reconcile()

    async def _run(self, attempt: Attempt) -> None:
        node = self._node
        try:
            if attempt.instance is None:
                result = await attempt.perform(None)
            else:
                result = await self._perform_on(attempt.instance, attempt)
        finally:
            # Release before sending the result, so that the next claim shares its transaction.
            node.limiter.send(m.Release(attempt.run))
            if attempt.reporting is not None:
                attempt.reporting.cancel()
        attempt.result = result
        if isinstance(result, Failed):
            self._group.send(result)
            return
        node.store_actor.send(result)
        # Without an instance, no mail has to wait until the result is stored.
        if self._holder is None:
            self._forget(attempt)
            if self._idle is not None:
                self._reconcile()

    async def _perform_on(self, instance: Instance, attempt: Attempt) -> Finish | Failed:
        assert self._holder is not None
        single_use = instance is not self._holder.instance
        with instance:
            result = await attempt.perform(functools.partial(self._holder.ready_to_run, instance))
        # A job that waits in a durable call must hold no memory.
        if attempt.is_waiting and not single_use:
            self._holder.drop_instance()
        if single_use:
            instance.drop()
            if instance.is_open:
                with trio.CancelScope(shield=True):  # Closing has its own deadline.
                    await instance.wait_until_closed()
        return result

    def _jobs_done(self) -> None:
        mailbox = self.mailbox
        if self._attempts or self._holder or self._busy or self._idle or mailbox.unread:
            self._reconcile()
        else:  # This is the fast path, which most runs take.
            self._node.directory.remove(mailbox, lasts=True)
            mailbox._retire()

    def _on_update(self, update: m.Update) -> None:
        if update.task_id == self.mailbox.name:
            self._set_task(update.task)
        self._sync_attempts(update.task_id, update.task)
        self._reconcile()

    def _set_task(self, task: m.TaskState | None) -> None:
        if task is None and self.task is not None and self.task.is_actor:
            # An addressed actor with nothing to store has no row, but still exists.
            task = structs.replace(self.task, view=None)
        self.task, self._task_known = task, True
        if self._holder is not None:
            self._holder.follow(task)

    def _sync_attempts(self, task_id: str, task: m.TaskState | None) -> None:
        """Bring the attempts at this task, or at one of its calls, in line with the store."""
        if task is not None and task.view is None:
            return
        for attempt in (each for each in self._attempts if each.task_id == task_id):
            job = task.view.job_under(attempt.run) if task and task.view else None
            if attempt.result is not None:
                if job is None:
                    self._forget(attempt)
            elif job is None:
                if not attempt.scope.cancel_called:
                    logger.warning("another node has taken over the run of %r", task_id)
                attempt.is_taken_over = True
                attempt.cancel(LOST)
            elif job.stopping and not attempt.run.only_replays:
                attempt.cancel()
            elif isinstance(attempt.link, StoreLink) and task and task.view:
                attempt.link.hear((task.view.row.posted, job.children_ended))

    def _forget(self, attempt: Attempt) -> None:
        self._attempts = tuple(each for each in self._attempts if each is not attempt)
        hosts = self._node.directory.hosts
        if hosts.get(attempt.task_id) is self.mailbox and attempt.task_id not in self._calls():
            del hosts[attempt.task_id]

    def _calls(self) -> Iterator[str]:
        """The tasks whose runs this actor makes, or is about to."""
        yield from (attempt.task_id for attempt in self._attempts)
        yield from (each.run.task_id for each in self.mailbox.unread if type(each) is m.Start)

    def _reconcile(self) -> None:
        """Deliver mail, drop an unneeded instance, stop if idle, and say if runs can start."""
        holder = self._holder
        if holder is not None:
            holder.read_mail()
        idle = not (self._attempts or (holder and holder.has_mail))
        if idle and holder is not None and not self._needs_instance():
            holder.drop_instance()
        if idle and self._idle is not None:
            self._idle.set()
        elif idle and not (self.mailbox.waiting or (holder and holder.is_in_use)):
            lasts = self.task is not None and not self.task.finished
            self._node.directory.remove(self.mailbox, lasts=lasts)
            self.stop()
            return
        self._set_busy(self._blocks_runs())
        if holder is not None:
            self._note_idleness(idle and holder.instance is not None)

    def _note_idleness(self, is_idle: bool) -> None:
        task = self.task
        limit = task.definition.options.idle_of(actor=task.is_actor) if task and is_idle else None
        if limit is None:
            self._node.idle.discard(self.mailbox)
        else:
            self._node.idle.add(self.mailbox, limit)

    def _needs_instance(self) -> bool:
        if (task := self.task) is None or task.group != self._group.name or task.removed:
            return False
        # A finished task's instance is useful only if it can receive messages.
        return not task.finished or "receive" in task.definition.code.hooks

    def _blocks_runs(self) -> bool:
        if self._holder is not None and self._holder.blocks_runs:
            return True
        if self.task is not None and self.task.group != self._group.name:
            return True  # The task has changed its group, so this actor must stop and be replaced.
        # The store would let a lost run's successor start while the lost run is still ending here.
        return any(each.result is None and self._is_lost(each) for each in self._attempts)

    def _is_lost(self, attempt: Attempt) -> bool:
        return attempt.is_taken_over or attempt.run.holder != self._node.membership.identity

    def _set_busy(self, busy: bool) -> None:
        if busy is not self._busy:
            self._busy, task_id, directory = busy, self.mailbox.name, self._node.directory
            (directory.busy.add if busy else directory.busy.discard)(task_id)
            if not busy and task_id in directory.passed_over:
                directory.passed_over.remove(task_id)
                self._node.limiter.send(m.Ready())

    # The rarer messages

    def _on_letter(self, letter: m.Letter) -> Exception | None:
        if error := refusal(self.mailbox, self.task, known=self._task_known):
            return error
        self._holder = self._holder or InstanceHolder(self._node, self)
        self._holder.accept(letter)
        self._reconcile()
        return None

    def _on_replace(self, replace: m.Replace) -> None:
        culprit, holder = replace.culprit.task_id == self.mailbox.name, self._holder
        if culprit and not self._task_known:
            self.task = replace.culprit
        if self.task is not None and self.task.added >= replace.added:
            running = [] if culprit else [each for each in self._attempts if each.result is None]
            for attempt in running:
                attempt.cancel(CancelReason(again_in=ZERO))
            if culprit or running or (holder and holder.instance):
                self.mailbox.restarts += 1
                self._node.store_actor.send(
                    m.Announce(self.task.task_id, EventKind.RESTARTED, self.task.group)
                )
            if holder is not None:
                holder.drop_instance()
        if not self._task_known:
            self._node.store_actor.send(m.Reread([self.mailbox.name]))
        self._reconcile()

    def _on_expire(self, _: m.Expire) -> None:
        if self._holder is not None and not (self._attempts or self._holder.has_mail):
            self._holder.drop_instance()
        self._reconcile()

    def _on_progressed(self, progressed: m.Progressed) -> None:
        for attempt in self._attempts:
            if attempt._ctx is progressed.ctx and attempt.result is None:
                if attempt.reporting is not None:
                    attempt.reporting.cancel()
                send = functools.partial(self._report, attempt)
                pause = self._node.settings.poll.total_seconds() / 2
                attempt.reporting = self.spawn(pass_on, progressed.ctx, attempt.output, send, pause)
        self._reconcile()

    def _report(self, attempt: Attempt, progress: Reported | None, output: str | None) -> None:
        self._node.store_actor.send(Report(attempt.task_id, attempt.run, progress, output))

    def _on_lease_lost(self, _: m.LeaseLost) -> None:
        for attempt in self._attempts:
            attempt.cancel(LOST)
        self._reconcile()

    @staticmethod
    def deadlines(child: Child[Any]) -> Iterator[tuple[Run, float]]:
        """The runs of this actor that have a timeout, and whose code has yet to end."""
        for attempt in child._actor._attempts if child.running else ():
            if (deadline := attempt.deadline) is not None:
                yield attempt.run, deadline

    # For the holder of its instance

    def task_between_runs(self) -> m.TaskState | None:
        """Return the task, or `None` if it is not yet known or a run is under way."""
        return self.task if self._task_known and not self._attempts else None

    def instance_failed(self, instance: Instance, error: BaseException) -> None:
        """Fail the runs that use an instance whose lifespan has raised.

        If there are none, tell the supervisor.
        """
        runs = [each for each in self._attempts if each.instance is instance and not each.result]
        for attempt in runs:
            attempt.cancel(CancelReason(error=error))
        if not runs and self.task is not None and self.mailbox.running:
            self._group.send(m.InstanceFailed(self.task, error))

    def reconcile_if_running(self) -> None:
        if self.mailbox.running:
            self._reconcile()

    # Ending

    def stopping(self) -> Awaitable[None] | None:
        holder = self._holder
        is_working = self._attempts or (holder and (holder.has_mail or holder.is_open))
        if not is_working:
            return None
        self._idle = trio.Event()
        return self._wind_down()

    async def _wind_down(self) -> None:
        while self._attempts or (self._holder and self._holder.has_mail):
            self._idle = trio.Event()
            await self._idle.wait()
        if self._holder is not None:
            await self._holder.close()

    def stopped(self) -> None:
        """Leave nothing behind in other actors, whether this one is done or has failed."""
        for attempt in self._attempts:
            # The supervisor may have stopped before it handled the failure.
            if isinstance(attempt.result, Failed):
                self._node.store_actor.send(attempt.result.with_retry())
            self._forget(attempt)
        if self._holder is not None:
            self._node.idle.discard(self.mailbox)
        if self._busy:
            self._set_busy(False)
        # The holder points back here, and a cycle would wait for the garbage collector.
        self._holder = None
        if self._node.shutdown.begun:
            refuse_waiting(self.mailbox, SchedulerClosed())


def hand_back(node: Node, run: Run) -> None:
    """End a run that has been claimed and announced, but has never begun."""
    node.limiter.send(m.Release(run))
    node.store_actor.send(Finish(run.task_id, run, Outcome.CANCELLED, node.clock.now(), delay=ZERO))


_HANDLERS: dict[type, Callable[[TaskActor, Any], Exception | None]] = {
    m.Start: TaskActor._on_start,
    m.Update: TaskActor._on_update,
    m.Letter: TaskActor._on_letter,
    m.Replace: TaskActor._on_replace,
    m.Expire: TaskActor._on_expire,
    m.Progressed: TaskActor._on_progressed,
    m.LeaseLost: TaskActor._on_lease_lost,
}
