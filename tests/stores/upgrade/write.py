"""Writes the stores to upgrade, with the released code: python -m tests.stores.upgrade.write

Beside each goes what that code itself read from it.
"""

import json
import logging
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import psycopg
import trio
import trio.testing

import actors
from tests.postgres import find_programs, running_server
from tests.programs import ROOT
from tests.scheduler.helpers import Lab
from tests.stores.formats import sample
from tests.stores.formats.write import fill
from tests.stores.helpers import sql
from tests.stores.upgrade import jobs, released

HERE = Path(__file__).parent
HIDE_PATHS = "UPDATE actors_runs SET traceback = 'Traceback: ' || error"


def copy_file(url):
    live, target = url.removeprefix("sqlite:///"), HERE / "sqlite.db"
    sql(live, HIDE_PATHS)
    target.unlink(missing_ok=True)
    sql(live, "VACUUM INTO ?", str(target))


def dump_database(url):
    with psycopg.connect(url) as connection:
        connection.execute(HIDE_PATHS)
    command = [find_programs() / "pg_dump", "--inserts", "--no-owner", url]
    dump = subprocess.check_output(command, text=True)
    # Without these it loads into any schema, on any version, and needs no psql.
    dump = re.sub(r"(?m)^(--|SET |\\|SELECT pg_catalog.set_config|$).*\n", "", dump)
    (HERE / "postgres.sql").write_text(dump.replace("public.actors_", "actors_"))


async def write(kind, url, copy):
    lab = Lab(url)
    tasks = [sample.Declared, actors.TaskSpec(sample.plain, actors.Every(5), id="retired")]
    async with lab.open(node="writer", tasks=tasks, grace=0) as scheduler:
        await fill(scheduler)
        await jobs.add_busy_tasks(scheduler)
        await lab.until(25)
        await scheduler.standby()
        await jobs.leave_work_waiting(scheduler)
        await lab.until(jobs.WRITTEN_AT)
        copy(url)  # what a crash would leave just now
        with actors.connect(url) as client:
            seen = jobs.describe(client)
    lines = (json.dumps([part, each]) for part in seen for each in seen[part])
    (HERE / f"{kind}.jsonl").write_text("".join(f"{line}\n" for line in lines))


def main():
    with tempfile.TemporaryDirectory() as folder:
        if Path(actors.__file__).is_relative_to(ROOT):
            command = [sys.executable, "-m", __spec__.name]
            sys.exit(subprocess.call(command, env=os.environ | released.unpack(folder)))
        logging.disable()  # the failures are meant
        with running_server() as server:
            for arguments in [
                ("sqlite", f"sqlite:///{folder}/live.db", copy_file),
                ("postgres", server.url(), dump_database),
            ]:
                trio.run(write, *arguments, clock=trio.testing.MockClock(autojump_threshold=0))


if __name__ == "__main__":
    main()
