"""The tree as users see it, with the tasks that are idle and so have no actor in memory."""

import itertools
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import attrs

from actors._db.session import Session
from actors._db.tables import TASKS
from actors._engine import queries
from actors._engine.settling import FINISHED, REMOVED
from actors._model.reports import TreeNode
from actors._node.node import Node
from actors.core import Child


class Idle(NamedTuple):
    """The unfinished tasks in the store: how many each group has, and the ids of the first."""

    counts: Mapping[str, int] = {}
    ids: Mapping[str, Sequence[str]] = {}


def read_idle(session: Session, limit: int | None, first: Collection[str] = ()) -> Idle:
    """The tasks in `first` are listed whatever the limit."""
    counts = queries.unfinished_by_group(session)
    groups = itertools.islice(counts, limit)
    ids = {group: queries.unfinished_in(session, group, limit) for group in groups}
    for task in session.get(TASKS, [(each,) for each in first]):
        if task.phase not in (*FINISHED, REMOVED):
            ids[task.task_group] = list(dict.fromkeys([task.id, *ids.get(task.task_group, ())]))
    return Idle(counts, ids)


def snapshot(
    node: Node, root: Child[Any], idle: Idle, limit: int | None, *, by_restarts: bool = False
) -> TreeNode:
    """`by_restarts` puts the tasks with the most first, and adds theirs to their group's."""
    directory = node.directory

    def of_actor(actor: Child[Any]) -> TreeNode:
        if actor is node.groups:
            names = [*actor.children, *(name for name in idle.counts if name not in actor.children)]
            return _entry(actor.name, actor, map(of_group, names), len(names), limit)
        unused = None if node.pool.is_used else node.pool.supervisor
        children = [each for each in actor.children.values() if each is not unused]
        # The root's own children are few, and always shown.
        shown = None if actor is root else limit
        return _entry(actor.name, actor, map(of_actor, children), len(children), shown)

    def of_group(name: str) -> TreeNode:
        supervisor = node.groups.children.get(name)
        ids = [each for each in idle.ids.get(name, ()) if each not in directory.actors]
        live: Mapping[str, Child[Any]] = supervisor.children if supervisor else {}
        restarts = 0
        if by_restarts:
            ids = sorted(ids, key=lambda each: -directory.restarts.get(each, 0))
            restarts = sum(directory.restarts.get(each, 0) for each in ids)
            restarts += sum(actor.restarts for actor in live.values())
        others = (TreeNode(each, directory.restarts.get(each, 0), 0, ()) for each in ids)
        children: Iterable[TreeNode] = itertools.chain(map(of_actor, live.values()), others)
        if by_restarts:
            candidates = itertools.islice(children, limit and len(live) + limit)
            children = sorted(candidates, key=lambda child: -child.restarts)
        count = max(len(live) + len(ids), 0 if limit is None else idle.counts.get(name, 0))
        group = _entry(name, supervisor, children, count, limit)
        return attrs.evolve(group, restarts=group.restarts + restarts)

    return of_actor(root)


def _entry(
    name: str, actor: Child[Any] | None, children: Iterable[TreeNode], count: int, limit: int | None
) -> TreeNode:
    shown = tuple(itertools.islice(children, limit))
    restarts, waiting = (actor.restarts, actor.waiting) if actor else (0, 0)
    return TreeNode(name, restarts, waiting, shown, count - len(shown))
