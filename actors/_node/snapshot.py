"""The tree as users see it, with the tasks that are idle and so have no actor in memory."""

import itertools
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from actors._db.session import Session
from actors._db.tables import TASKS
from actors._engine import queries
from actors._engine.settling import FINISHED, REMOVED
from actors._model.reports import TreeNode
from actors._node.node import Node
from actors.core import Child


class Idle(NamedTuple):
    """The unfinished tasks in the store: how many each group has, and the first few ids of each."""

    counts: Mapping[str, int] = {}
    ids: Mapping[str, Sequence[str]] = {}


def read_idle(session: Session, limit: int | None, first: Collection[str] = ()) -> Idle:
    """Read up to `limit` tasks of each group. The tasks in `first` are always listed."""
    counts = queries.unfinished_by_group(session)
    groups = itertools.islice(counts, limit)
    ids = {group: queries.unfinished_in(session, group, limit) for group in groups}
    for task in session.get(TASKS, [(each,) for each in first]):
        if task.phase not in (*FINISHED, REMOVED):
            ids[task.task_group] = list(dict.fromkeys([task.id, *ids.get(task.task_group, ())]))
    return Idle(counts, ids)


def snapshot(node: Node, root: Child[Any], idle: Idle, limit: int | None) -> TreeNode:
    directory = node.directory

    def of_actor(actor: Child[Any]) -> TreeNode:
        if actor is node.groups:
            names = [*actor.children, *(name for name in idle.counts if name not in actor.children)]
            return _entry(
                actor.name, actor, restarted_first(map(of_group, names)), len(names), limit
            )
        unused = None if node.pool.is_used else node.pool.supervisor
        children = [each for each in actor.children.values() if each is not unused]
        # The root's own children are few, and always shown.
        shown = None if actor is root else limit
        return _entry(actor.name, actor, map(of_actor, children), len(children), shown)

    def of_group(name: str) -> TreeNode:
        supervisor = node.groups.children.get(name)
        ids = [each for each in idle.ids.get(name, ()) if each not in directory.actors]
        live: Mapping[str, Child[Any]] = supervisor.children if supervisor else {}
        others = (TreeNode(each, directory.restarts.get(each, 0), 0, ()) for each in ids)
        children = restarted_first(itertools.chain(map(of_actor, live.values()), others))
        count = max(len(live) + len(ids), 0 if limit is None else idle.counts.get(name, 0))
        return _entry(name, supervisor, children, count, limit)

    def restarted_first(nodes: Iterable[TreeNode]) -> Iterable[TreeNode]:
        """Sort by restarts, so that a limit does not cut off the entries that matter most."""
        return sorted(nodes, key=lambda each: -_all_restarts(each)) if limit else nodes

    return of_actor(root)


def _all_restarts(node: TreeNode) -> int:
    return node.restarts + sum(map(_all_restarts, node.children))


def _entry(
    name: str, actor: Child[Any] | None, children: Iterable[TreeNode], count: int, limit: int | None
) -> TreeNode:
    shown = tuple(itertools.islice(children, limit))
    restarts, waiting = (actor.restarts, actor.waiting) if actor else (0, 0)
    return TreeNode(name, restarts, waiting, shown, count - len(shown))
