"""A crontab as a source of tasks."""

import functools
from pathlib import Path

import attrs

from actors._service.config.converters import imported
from actors._service.config.table import Table
from actors._service.config.tasks import read_tasks
from actors._service.crontab.jobs import Crontab
from actors._service.declaring import Plan
from actors._service.reading import Reading
from actors._service.watching import Watched


class CrontabSource:
    """While the file has a mistake, the jobs of its last good version stay."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self.plan = plan_of(Crontab.of_file(path))

    def read(self, reading: Reading) -> Plan:
        if not (plan := plan_of(Crontab.of_file(self._path))).problems:
            self.plan = plan
        return attrs.evolve(self.plan, problems=plan.problems)

    def watched(self) -> Watched:
        return Watched(files=frozenset([self._path]))


def plan_of(crontab: Crontab) -> Plan:
    """Each job is read as the table that `actors convert` prints for it, so both behave alike."""
    plan = Plan(problems=list(crontab.problems), warnings=list(crontab.warnings))
    for task_id, job in crontab.jobs.items():
        top = Table(crontab.path, {"tasks": {task_id: job.keys}})
        for declaration in read_tasks(top, imported).declarations:
            plan.declarations.append(
                attrs.evolve(declaration, find_line=functools.partial(int, job.line))
            )
        plan.problems.extend(attrs.evolve(each, line=job.line) for each in top.problems)
    return plan
