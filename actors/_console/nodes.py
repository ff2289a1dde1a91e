"""The nodes of a store, with those that have died, and what is wrong in their files."""

from datetime import datetime, timedelta
from enum import StrEnum, auto
from typing import TypeVar

import msgspec

from actors._gateway.gateway import StoreGateway
from actors._model.entries import content
from actors._model.reports import NodeInfo
from actors._model.rules.nodes import DEATHS, PROBLEMS, Death, Problems

T = TypeVar("T")

DEAD_SHOWN_FOR = timedelta(days=1)


class NodeState(StrEnum):
    ALIVE = auto()
    LATE = auto()  # it has missed a check-in
    DEAD = auto()


def state_of(node: NodeInfo, now: datetime) -> NodeState:
    if now >= node.expires_at:
        return NodeState.DEAD
    # A node checks in three times a lease.
    return NodeState.LATE if now - node.last_seen > node.expires_at - now else NodeState.ALIVE


def dead_nodes(gateway: StoreGateway) -> list[NodeInfo]:
    """Those whose runs have been taken over, and that `nodes()` therefore lists no more."""
    since = gateway.now() - DEAD_SHOWN_FOR
    deaths = (each for each in _noted(gateway, DEATHS, list[Death]) if each.last_seen > since)
    return [NodeInfo(**msgspec.structs.asdict(each)) for each in deaths]


def noted_problems(gateway: StoreGateway) -> list[Problems]:
    return _noted(gateway, PROBLEMS, list[Problems])


def _noted(gateway: StoreGateway, entry: str, kind: type[list[T]]) -> list[T]:
    row = gateway.store.get([entry]).get(entry)
    return [] if row is None else content(row, kind)
