"""The shape of the tree."""

import functools
from contextlib import AbstractAsyncContextManager
from typing import Any

from actors._node.alerts import Alerts
from actors._node.events import Events
from actors._node.group import BUDGET, Groups, GroupSupervisor
from actors._node.leases import Leases
from actors._node.limiter import Limiter
from actors._node.monitor import Monitor
from actors._node.node import Node
from actors._node.plugins import Plugins
from actors._node.store import StoreActor
from actors._node.task import TaskActor
from actors._node.timer import Timer
from actors.core import Child, Root, supervise


def open_tree(node: Node) -> AbstractAsyncContextManager[Root]:
    """The children start from the top, and stop from the bottom."""
    node.events = Child("events", lambda: Events(node))
    node.store_actor = Child("store", lambda: StoreActor(node))
    node.leases = Child("leases", lambda: Leases(node))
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
    parts = [
        node.events,
        node.store_actor,
        node.leases,
        plugins,
        node.limiter,
        node.pool.supervisor,
        node.groups,
        node.timer,
    ]
    if node.settings.alerts:
        node.alerts = Child("alerts", lambda: Alerts(node))
        node.monitor = Child("monitor", lambda: Monitor(node))
        parts.insert(parts.index(node.leases), node.alerts)
        parts.append(node.monitor)
    return supervise(*parts, **BUDGET)
