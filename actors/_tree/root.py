"""The shape of the tree."""

import functools
from contextlib import AbstractAsyncContextManager
from typing import Any

from actors._tree.alerts import Alerts
from actors._tree.events import Events
from actors._tree.group import BUDGET, Groups, GroupSupervisor
from actors._tree.leases import Leases
from actors._tree.limiter import Limiter
from actors._tree.node import Node
from actors._tree.plugins import Plugins
from actors._tree.store import StoreActor
from actors._tree.task import TaskActor
from actors._tree.timer import Timer
from actors.core import Child, Root, supervise


def open_tree(node: Node) -> AbstractAsyncContextManager[Root]:
    """The children start from the top, and stop from the bottom."""
    node.events = Child("events", lambda: Events(node))
    node.store = Child("store", lambda: StoreActor(node))
    leases: Child[Any] = Child("leases", lambda: Leases(node))
    plugins: Child[Any] = Child("plugins", lambda: Plugins(node))
    node.limiter = Child("limiter", lambda: Limiter(node))
    node.groups = Child("groups", lambda: Groups(node))
    node.timer = Child("timer", lambda: Timer(node))
    node.directory.open(
        node.groups,
        node.settings.groups.values(),
        functools.partial(GroupSupervisor, node),
        functools.partial(TaskActor, node),
    )
    parts = [node.events, node.store, leases, plugins, node.limiter, node.groups, node.timer]
    if node.settings.alerts:
        node.alerts = Child("alerts", lambda: Alerts(node))
        parts.insert(parts.index(leases), node.alerts)
    return supervise(*parts, **BUDGET)
