"""The supervisors of tasks: one for each group, and one above those."""

from typing import Any

from msgspec.structs import replace

from actors._model.rules.finish import Suspension
from actors._tree.messages import Drain, Failed, Replace
from actors._tree.node import Node
from actors._tree.settings import Group
from actors.core import Strategy, Supervisor
from actors.core._supervisor import Intensity

BUDGET: dict[str, Any] = {"max_restarts": 20, "within": 60}
"""For an actor that fails, which is a bug. A run that fails is an outcome, and not counted here."""


class GroupSupervisor(Supervisor):
    """Decides what follows a failed attempt: a retry, new instances, a suspension."""

    def __init__(self, node: Node, group: Group) -> None:
        super().__init__(**BUDGET)
        self._node = node
        self._group = group
        self._failures = Intensity(group.within.total_seconds())

    def receive(self, message: Failed) -> None:
        row, strategy = message.row, self._group.strategy
        order = row.order if strategy is Strategy.REST_FOR_ONE else 0
        finish = replace(message.with_retry(), suspension=self._suspension(message, order))
        self._node.store.send(finish)
        covered = [row.id] if strategy is Strategy.ONE_FOR_ONE else self.mailbox.children
        for task_id in covered:
            if actor := self.mailbox.children.get(task_id):
                actor.send(Replace(row.id, order))

    async def stopping(self) -> None:
        await self.stop_children(self.mailbox.children.values(), together=True)

    def _suspension(self, failed: Failed, order: int) -> Suspension | None:
        group = self._group
        alone = group.strategy is Strategy.ONE_FOR_ONE
        key = (failed.row.id, failed.row.order) if alone else None  # an id can be used again
        if group.max_restarts is None or self._failures.record(key) <= group.max_restarts:
            return None
        self._failures.forget(key)  # so that `resume` gives a fresh start
        reason = (
            f"more than {group.max_restarts} failures within {self._failures.within:g} s, "
            f"the last in {failed.row.id!r}: {failed.finish.fault.text}"
        )
        return Suspension(reason, None if alone else group.name, order)


class Groups(Supervisor):
    """Gives all running tasks the one grace period. When it ends, its nursery cancels the rest."""

    def __init__(self, node: Node) -> None:
        super().__init__(**BUDGET)
        self._node = node

    async def stopping(self) -> None:
        node = self._node
        if not node.shutdown.begun:  # the root has given up
            node.begin_shutdown()
        with node.shutdown.scope(shield=False):
            try:
                # No actor stops before the last run has ended, since that run may yet ask it.
                if node.limiter.running:
                    await node.limiter.ask(Drain())
            finally:
                node.shutdown.runs_ended = True
            await self.stop_children(self.mailbox.children.values(), together=True)
