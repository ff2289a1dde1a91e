"""The tree as users see it, with the tasks that are idle and so have no actor in memory."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import attrs

from actors._model.reports import TreeNode
from actors._tree.node import Node
from actors.core import Child

Listing = Sequence[tuple[str, str]]
"""The ids and groups of unfinished tasks."""


def snapshot(
    node: Node,
    root: Child[Any],
    unfinished: Listing,
    limit: int | None,
    *,
    by_restarts: bool = False,
) -> TreeNode:
    """`by_restarts` puts the tasks with the most first, and adds theirs to their group's."""
    directory, idle = node.directory, dict[str, list[str]]()
    tasks: Iterable[tuple[str, str]] = (
        each for each in unfinished if each[0] not in directory.actors
    )
    if node.gateway.store.durable:
        tasks = itertools.islice(tasks, max(0, node.settings.cache_size - len(directory.actors)))
    for task_id, group in tasks:
        idle.setdefault(group, []).append(task_id)

    def of_actor(actor: Child[Any]) -> TreeNode:
        if actor is node.groups:
            names = [*actor.children, *(name for name in idle if name not in actor.children)]
            return _entry(actor.name, actor, map(of_group, names), len(names), limit)
        children = actor.children.values()
        # The root's own children are few, and always shown.
        shown = None if actor is root else limit
        return _entry(actor.name, actor, map(of_actor, children), len(children), shown)

    def of_group(name: str) -> TreeNode:
        supervisor, ids = node.groups.children.get(name), idle.get(name, ())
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
        group = _entry(name, supervisor, children, len(live) + len(ids), limit)
        return attrs.evolve(group, restarts=group.restarts + restarts)

    return of_actor(root)


def _entry(
    name: str, actor: Child[Any] | None, children: Iterable[TreeNode], count: int, limit: int | None
) -> TreeNode:
    shown = tuple(itertools.islice(children, limit))
    restarts, waiting = (actor.restarts, actor.waiting) if actor else (0, 0)
    return TreeNode(name, restarts, waiting, shown, count - len(shown))
