"""The config file as a source of tasks."""

import logging
from collections.abc import Mapping
from typing import Any

import attrs

from actors._formats.keys import text
from actors._service.config.file import TASK_TABLES, TOP_KEYS
from actors._service.config.options import scheduler_options, service_settings
from actors._service.config.table import Table
from actors._service.config.tasks import read_tasks
from actors._service.plan import Plan
from actors._service.problems import place
from actors._service.reading import ImportNames, Reading, Wait
from actors._service.watching import Watched

logger = logging.getLogger("actors.service")


class ConfigSource:
    """Reads the file's tasks. One that a mistake affects is held, and stays as it is stored."""

    def __init__(self, top: Table, wait: Wait) -> None:
        self._path = top.path
        self._content = top.content
        self._names = ImportNames()
        self.plan = self._read_tasks(top, Reading(wait))

    def read(self, reading: Reading) -> Plan:
        top = Table.of_file(self._path)
        # Changed options take effect only at a restart, but they are checked now, so that a mistake
        # is known before it makes that restart fail.
        service_settings(top)
        scheduler_options(top, imports=False)
        plan = self._read_tasks(top, reading)
        if not top.problems:
            self._warn_of_changed_options(top.content)
            self._content = top.content
        return attrs.evolve(plan, problems=top.problems + plan.problems)

    def watched(self) -> Watched:
        return Watched(files=frozenset([self._path]))

    def _read_tasks(self, top: Table, reading: Reading) -> Plan:
        return read_tasks(top, lambda name: self._names.get(reading, text(name)))

    def _warn_of_changed_options(self, content: Mapping[str, Any]) -> None:
        for key in TOP_KEYS:
            if key not in TASK_TABLES and content.get(key) != self._content.get(key):
                logger.warning("%s: a change of %s needs a restart", place(self._path), key)
