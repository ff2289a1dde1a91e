"""Which groups a node runs."""

from collections.abc import Set

from msgspec import Struct


class Routing(Struct, frozen=True):
    """The groups in `only`, or all groups if that is `None`, without those in `excepted`."""

    only: Set[str] | None = None
    excepted: Set[str] = frozenset()

    def runs(self, group: str) -> bool:
        wanted = self.only is None or group in self.only
        return wanted and group not in self.excepted


ALL_GROUPS = Routing()
