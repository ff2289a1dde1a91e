"""The directory of task actors.

Each can always be addressed, but is in memory only while needed.
"""

import functools
from collections.abc import Callable, Iterable
from typing import Any

from actors._node.settings import Group
from actors.core import Actor, Child, Restart

MAX_RESTART_COUNTS = 10_000

Supervised = tuple[Child[Any], Callable[[], Actor[Any]]]
"""A group's supervisor, and what makes the actors of its tasks."""


class Directory:
    """Starts an actor for a task, and a supervisor for its group, when each is first needed."""

    def __init__(self) -> None:
        self.actors: dict[str, Child[Any]] = {}
        self.hosts: dict[str, Child[Any]] = {}
        """For each call that runs here, its addressed actor."""
        self.busy: set[str] = set()
        """Tasks whose actors cannot begin a run just now."""
        self.passed_over: set[str] = set()
        """The busy tasks that a claim has skipped."""
        self.restarts: dict[str, int] = {}
        """The restart counts of idle tasks, which the tree's snapshot shows."""
        self._by_group: dict[str, Supervised] = {}

    def open(
        self,
        groups: Child[Any],
        listed: Iterable[Group],
        make_supervisor: Callable[[Group], Actor[Any]],
        make_actor: Callable[[Child[Any]], Actor[Any]],
    ) -> None:
        self._groups, self._make_supervisor, self._make_actor = groups, make_supervisor, make_actor
        for group in listed:
            self._add_group(group)

    def supervisor(self, group: str) -> Child[Any]:
        return (self._by_group.get(group) or self._add_group(Group(group)))[0]

    def actor_for(self, task_id: str, group: str, message: object = None) -> Child[Any]:
        """Find or start the task's actor, and send it `message`.

        An actor that starts without a message first asks the store for its task.
        """
        if (actor := self.actors.get(task_id)) is not None:
            if message is not None:
                actor.send(message)
            return actor
        supervisor, factory = self._by_group.get(group) or self._add_group(Group(group))
        actor = self.actors[task_id] = Child(task_id, factory, Restart.TRANSIENT)
        if self.restarts:
            actor.restarts = self.restarts.pop(task_id, 0)
        if message is not None:
            actor.send(message)
        supervisor.adopt(actor)
        return actor

    def actors_for(self, task_id: str) -> list[Child[Any]]:
        """Return the task's own actor, and the addressed actor that is running it as a call.

        Both can exist, since a call's id may be given to another task while the call still runs.
        """
        own, host = self.actors.get(task_id), self.hosts.get(task_id)
        return [each for each in (own, host if host is not own else None) if each is not None]

    def remove(self, actor: Child[Any], *, lasts: bool) -> None:
        """Forget an actor that is idle. `lasts` says that its task may run again."""
        del self.actors[actor.name]
        if actor.restarts and lasts:
            self.restarts[actor.name] = actor.restarts
            if len(self.restarts) > MAX_RESTART_COUNTS:
                del self.restarts[next(iter(self.restarts))]

    def _add_group(self, group: Group) -> Supervised:
        supervisor: Child[Any] = Child(group.name, functools.partial(self._make_supervisor, group))
        self._by_group[group.name] = supervisor, functools.partial(self._make_actor, supervisor)
        self._groups.adopt(supervisor)
        return self._by_group[group.name]
