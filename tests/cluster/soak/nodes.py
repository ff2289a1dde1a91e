"""The three nodes of a soak: one on trio, one on asyncio, and one that changes with each kill."""

import itertools
import json

from tests.cluster.harness import SHORT_LEASE

LOOPS = [["trio"], ["asyncio"], ["asyncio", "trio"]]

KEEP = 30
"""Seconds for which the nodes keep what has ended. A round copies the history more often."""


class Nodes:
    def __init__(self, cluster, *, behind_proxies):
        self._cluster, self._numbers = cluster, itertools.count()
        self._loops = [itertools.cycle(loops) for loops in LOOPS]
        self.proxies = [cluster.proxy() if behind_proxies else None for _ in self._loops]
        self.processes = [self._start(place) for place in range(len(self._loops))]
        for process in self.processes:
            process.up()

    @property
    def names(self):
        return [process.name for process in self.processes]

    def replace(self, place):
        self.check_health()  # while its log is still among those that are read
        self.processes[place].kill()
        self.processes[place] = self._start(place).up()

    def check_health(self):
        for process in self.processes:
            assert process.alive, f"{process.name} has ended by itself"
            assert "Traceback" not in process.output, f"{process.name} has logged a traceback"

    def _start(self, place):
        cluster, loop = self._cluster, next(self._loops[place])
        name, url = f"{loop}-{next(self._numbers)}", cluster.url_via(self.proxies[place])
        options = {"node": name, "store": url, "loop": loop, "lease": SHORT_LEASE, "poll": 0.25}
        options["keep"] = KEEP
        return cluster.program(name, "soak.node", cluster.folder, json.dumps(options))
