"""A crontab's mistakes are reported and never raised, and its TOML declares the same tasks.

No command is run.
"""

import tempfile
import tomllib
from pathlib import Path

from actors._service.config.converters import imported
from actors._service.config.table import Table
from actors._service.config.tasks import read_tasks
from actors._service.crontab.as_toml import as_toml
from actors._service.crontab.source import Crontab, plan_of

SEEDS = [
    "# Nightly\n30 2 * * * backup --all > log 2>&1\n",
    'SHELL=/bin/bash\nMAILTO=""\n"A B" = \'c\'\n@daily echo "$A"\nHOME=/srv\n@reboot start\n',
    "CRON_TZ=Europe/Berlin\n*/90 * * * MON-FRI cat%one%two \\% three\n0 0 30 2 * off\n",
    "PATH=$HOME/bin\n@hourly cd /srv && date +%F\n@hourly cd /srv && date +%F\n",
    "17 * * * * root run-parts /etc/cron.hourly\r\n",
]
PATH = Path(tempfile.gettempdir(), "crontab")


def check(data):
    crontab = Crontab.of_bytes(PATH, data)
    plan = plan_of(crontab)
    assert all(map(str, plan.problems + plan.warnings))
    if plan.problems:
        return
    text = as_toml(crontab, [each.id for each in plan.declarations])
    config = Table(PATH, tomllib.loads(text.encode().decode()))
    converted = read_tasks(config, imported)
    assert not config.problems, config.problems
    assert tasks_of(converted) == tasks_of(plan)


def tasks_of(plan):
    return {each.id: each.spec for each in plan.declarations}
