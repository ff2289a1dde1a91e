"""The supervisors of tasks: one for each group, and one above those."""

from typing import Any

import trio
from msgspec.structs import replace

from actors._engine.failures import NoteCrash
from actors._engine.finishing import Suspend, Suspension
from actors._errors import SchedulerClosed
from actors._model.failure import describe
from actors._node.messages import Drain, Flush, InstanceFailed, Replace, Start, TaskState
from actors._node.node import Node
from actors._node.settings import Group
from actors._node.task import hand_back
from actors._run.attempt import Failed
from actors.core import Question, Strategy, Supervisor
from actors.core._supervisor import Intensity

BUDGET: dict[str, Any] = {"max_restarts": 20, "within": 60}
"""The restart limit for actors, which fail only by a bug. Failed runs do not count towards it."""


LAST_CLAIMS_TIMEOUT = 1
"""Seconds at shutdown for claims that are being written. Later ones are handed back."""


class GroupSupervisor(Supervisor):
    """Decides what follows a failed attempt: a retry, new instances, a suspension."""

    def __init__(self, node: Node, group: Group) -> None:
        super().__init__(**BUDGET)
        self._node = node
        self._group = group
        self._failures = Intensity(group.within.total_seconds())

    def receive(self, message: Failed | InstanceFailed) -> None:
        node, strategy = self._node, self._group.strategy
        task = TaskState.of_run(message.run) if isinstance(message, Failed) else message.task
        added = task.added if strategy is Strategy.REST_FOR_ONE else 0
        suspension = self._suspension(task, message.error, added)
        if isinstance(message, Failed):
            node.store_actor.send(replace(message.with_retry(), suspension=suspension))
        else:
            node.store_actor.send(NoteCrash(task.task_id, describe(message.error)))
            if suspension is not None:
                node.store_actor.send(Suspend(task.task_id, suspension, message.error))
        if not node.shutdown.runs_ended or task.task_id in self.mailbox.children:
            node.directory.actor_for(task.task_id, self._group.name, Replace(task, added))
        if strategy is not Strategy.ONE_FOR_ONE:
            for task_id, actor in self.mailbox.children.items():
                if task_id != task.task_id:
                    actor.send(Replace(task, added))

    async def stopping(self) -> None:
        await self.stop_children(self.mailbox.children.values(), together=True)

    def _suspension(self, task: TaskState, error: BaseException, added: int) -> Suspension | None:
        group = self._group
        alone = group.strategy is Strategy.ONE_FOR_ONE
        # A task that reuses an id gets a new count. An addressed actor keeps its count, even though
        # its row may be deleted and made again.
        key = (task.task_id, task.is_actor or task.added) if alone else None
        if group.max_restarts is None or self._failures.record(key) <= group.max_restarts:
            return None
        self._failures.forget(key)  # The count starts from zero after a `resume`.
        reason = (
            f"more than {group.max_restarts} failures within {self._failures.within:g} s, "
            f"the last in {task.task_id!r}: {describe(error)}"
        )
        return Suspension(reason, None if alone else group.name, added)


class Groups(Supervisor):
    """Supervises the groups.

    At shutdown all runs share one grace period, after which this supervisor's nursery cancels the
    rest.
    """

    def __init__(self, node: Node) -> None:
        super().__init__(**BUDGET)
        self._node = node

    def started(self) -> None:
        super().started()
        self.spawn(self._node.idle.watch)

    async def stopping(self) -> None:
        node = self._node
        if not node.shutdown.begun:  # The root supervisor has given up.
            node.shutdown.begin()
        with node.shutdown.scope(shield=False):
            try:
                # No actor stops before the last run has ended, since that run may still message it.
                if node.limiter.running:
                    with trio.move_on_after(LAST_CLAIMS_TIMEOUT):
                        await node.limiter.ask(Flush())
                    await node.limiter.ask(Drain())
            finally:
                node.shutdown.runs_ended = True
            await self.stop_children(self.mailbox.children.values(), together=True)

    def stopped(self) -> None:
        # An actor that was down may have left runs unstarted in its mailbox.
        if self._node.shutdown.begun:
            for actor in self._node.directory.actors.values():
                for message in actor._take_mail():
                    if isinstance(message, Start):
                        hand_back(self._node, message.run)
                    elif isinstance(message, Question):
                        message.refuse(SchedulerClosed())
