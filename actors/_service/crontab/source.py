"""A crontab as a source of tasks."""

import functools
from pathlib import Path

import attrs

from actors._service.config.converters import imported
from actors._service.config.table import Table
from actors._service.config.tasks import read_tasks
from actors._service.crontab.ids import Line
from actors._service.crontab.jobs import Crontab
from actors._service.declaring import Plan
from actors._service.reading import Reading
from actors._service.watching import Watched


@attrs.frozen
class CrontabSource:
    path: Path

    def read(self, reading: Reading) -> Plan:
        return plan_of(Crontab.of_file(self.path))

    def watched(self) -> Watched:
        return Watched(files=frozenset([self.path]))


def plan_of(crontab: Crontab) -> Plan:
    """Each job is read as the table that `actors convert` prints for it, so both behave alike."""
    problems, warnings = list(crontab.problems), list(crontab.warnings)
    plan = Plan(problems=problems, warnings=warnings, incomplete=crontab.incomplete)
    lines = plan.crontab_lines[crontab.path] = []
    for task_id, job in crontab.jobs.items():
        top = Table(crontab.path, {"tasks": {task_id: job.keys}})
        if found := read_tasks(top, imported).declarations if job.valid else []:
            find_line = functools.partial(int, job.line)
            plan.declarations.append(attrs.evolve(found[0], find_line=find_line))
        else:
            plan.held_ids.add(task_id)
        lines.append(Line(task_id, job.keys, found[0].spec.schedule if found else None))
        problems.extend(attrs.evolve(each, line=job.line) for each in top.problems)
    return plan
