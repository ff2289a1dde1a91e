"""How nodes divide a backlog, so that they do not all race for the same next tasks."""

from collections import deque

import attrs

from actors._model.row import Row
from actors._tree.messages import Rank
from actors._tree.node import Node
from actors.stores._contract import DueQuery, Share

MAX_LEAD = 2
"""How many readings of its share a node may get ahead of the slowest."""


class Backlog:
    """More due tasks than the cache holds. A share is a preference: claims decide who runs."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self._beginnings: deque[Rank] = deque(maxlen=MAX_LEAD)  # of its latest readings

    def own_share(self, query: DueQuery, used_up: bool) -> list[Row] | None:
        """The best rows of this node's share, or `None` if it should take from everybody's.

        `used_up` says that the last reading has been worked through. It may block.
        """
        gateway = self._node.gateway
        if (share := self._share()) is None or not (
            head := gateway.due(attrs.evolve(query, limit=1))
        ):
            return None
        if len(self._beginnings) == MAX_LEAD and head[0].rank < self._beginnings[0]:
            return None  # another node is busy or in standby, and its share has waited long enough
        rows = gateway.due(attrs.evolve(query, share=share))
        # Only among equals, so that no task passes one of higher priority in another's share.
        if len(rows) != query.limit or any(row.priority != head[0].priority for row in rows):
            return None
        if used_up:
            self._beginnings.append(min(row.rank for row in rows))
        return rows

    def _share(self) -> Share | None:
        node, now = self._node, self._node.clock.now()
        others = {each.identity for each in node.gateway.store.members() if each.expires_at > now}
        everyone = sorted({node.identity, *others})
        return Share(everyone.index(node.identity), len(everyone)) if everyone[1:] else None
