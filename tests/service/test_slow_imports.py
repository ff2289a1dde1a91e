"""Files whose import is slow, or never ends."""

import pytest

from tests.cluster.harness import until
from tests.service.helpers import AT_ONCE, NOW, counter, task, workers_of

A, B = "schedules/schedule_a.py", "schedules/schedule_b.py"
HELPER = "schedules/helper.py"

HANG = "import os, time\nwhile not os.path.exists('go'): time.sleep(0.02)\n"
"""Holds an import until the test writes the file `go`."""

SLOW = "import time; time.sleep(3)\n"


def test_a_file_that_hangs_at_the_start_holds_up_no_other_and_joins_when_it_ends(site):
    site.write(A, HANG + task("A"))
    site.write(B, task("B"))
    service = site.start()
    service.wait_for_all(f"{A}:2: still importing", "ready: 1 task, 1 problem", "B succeeded")
    site.write("go", "")
    service.wait_for_all("reloaded: 2 tasks\n", "A succeeded")


def test_a_file_that_hangs_after_a_restart_keeps_its_tasks_and_does_not_delay_the_stop(site):
    site.write(A, task("A", schedule=AT_ONCE) + task("Often"))
    site.actors("run", "--once")
    site.write(A, HANG + site.read(A))
    site.write(B, task("B"))
    service = site.start()
    service.wait_for("B succeeded")
    assert "retired" not in service.stop()

    service = site.start()
    service.wait_for("B succeeded")
    site.write("go", "")
    service.wait_for("Often succeeded")


def test_a_file_that_begins_to_hang_keeps_the_old_worker_until_its_import_ends(site):
    site.write(A, counter("A", "'old'"))
    service = site.start()
    service.wait_for("old #1;")
    site.write(A, "print('importing a')\n" + HANG + counter("A", "'new'"))
    service.wait_for("still importing")
    service.wait_for("old #")
    site.write("go", "")
    service.wait_for("new #1;")
    output = service.stop()
    assert output.count("importing a") == output.count("old #1;") == 1


@pytest.mark.parametrize("has_run", [False, True])
def test_a_file_that_hangs_loads_once_it_is_mended(site, has_run):
    site.write(A, task("A") if has_run else HANG)
    service = site.start()
    if has_run:
        service.wait_for("A succeeded")
        site.write(A, HANG)
    service.wait_for("still importing")
    site.write(A, counter("A", "'mended'"))
    service.wait_for_all("reloaded: 1 task\n", "mended #1;")
    until(lambda: len(workers_of(service)) == 1)


def test_a_helper_that_hangs_is_named_and_runs_get_its_last_version(site):
    source = "from helper import WORD\n"
    site.write(HELPER, "WORD = 'old'")
    site.write(A, source + task("A", "import helper; print('says', helper.WORD)", "OnDemand()"))
    site.write(B, source + counter("B", "WORD"))
    service = site.start()
    service.wait_for("old #1;")
    site.write(HELPER, HANG + "WORD = 'new'")
    service.wait_for_all(f"{A}:1: still importing (at {HELPER}:2)", f"{B}:1: still importing")
    site.actors("run-now", "A")
    service.wait_for("says old")
    site.write("go", "")
    service.wait_for("new #1;")


def test_a_task_file_follows_another_that_ends_its_import_late(site):
    site.write(A, "from schedule_b import WORD\n" + counter("A", "WORD"))
    site.write(B, "WORD = 'old'")
    service = site.start()
    service.wait_for("old #1;")
    site.write(B, HANG + "WORD = 'new'")
    service.wait_for("still importing")
    site.write("go", "")
    service.wait_for("new #1;")


def test_an_import_that_fails_late_is_reported_and_not_repeated(site):
    site.write(A, "print('importing a')\n" + HANG + "1 / 0")
    service = site.start()
    service.wait_for("ready")
    site.write("go", "")
    service.wait_for_all(f"{A}:4: ZeroDivisionError", "reloaded")
    assert service.stop().count("importing a") == 1


NAMED = """
from actors import DaysOfWeek
def work(task_id=None, error=None): pass
class Flaky(Exception): pass
always = DaysOfWeek(["mon", "tue", "wed", "thu", "fri", "sat", "sun"])
"""


@pytest.mark.parametrize(
    "keys",
    [
        'task = "jobs:work"',
        'command = "true"\non_give_up = "jobs:work"',
        'command = "true"\nretry = { retries = 1, on = "jobs:Flaky" }',
        'command = "true"\nonly = "open"\n[calendars.open]\nuse = "jobs:always"',
    ],
)
def test_a_module_that_the_config_names_holds_up_only_its_task(site, keys):
    config = f'[tasks.other]\ncommand = "true"\n{NOW}[tasks.slow]\nevery = 0.1\n{keys}'
    site.write("jobs.py", HANG + NAMED)
    site.write("actors.toml", config)
    service = site.start()
    service.wait_for_all("jobs is still importing", "other succeeded")
    site.write("actors.toml", config.replace("other", "added"))
    service.wait_for("added succeeded")
    site.write("go", "")
    service.wait_for("slow succeeded")


def test_a_task_that_names_a_hanging_helper_is_declared_once_that_is_mended(site):
    site.write(A, task("A", on_give_up="helper:work"))
    site.write(HELPER, HANG)
    service = site.start()
    service.wait_for_all(f"{A}:3: the task 'A': helper is still importing", "ready")
    site.write(HELPER, NAMED)
    service.wait_for("A succeeded")


def test_a_task_whose_new_code_is_still_importing_goes_on_as_it_was(site):
    site.write("jobs.py", HANG + NAMED)
    site.write("actors.toml", '[tasks.a]\ncommand = "true"\nevery = 0.1')
    service = site.start()
    service.wait_for("a succeeded")
    site.write("actors.toml", '[tasks.a]\ntask = "jobs:work"\nevery = 0.1')
    service.wait_for_all("jobs is still importing", "reloaded")
    service.wait_for("a started")
    assert "retired" not in service.stop()


def test_check_once_and_load_folder_wait_for_a_slow_file(site):
    site.write(A, SLOW + task("A", schedule=AT_ONCE))
    assert "1 task, no problems" in site.actors("check")
    assert "A succeeded" in site.actors("run", "--once")
    assert site.python("import actors; print(actors.load_folder())") == "1 task\n"


def test_check_and_once_give_up_on_a_file_that_hangs(site):
    site.write(A, HANG)
    site.write(B, task("B", schedule=AT_ONCE))
    output = site.python("""
        from actors._service import cli, reading

        reading.LONG_WAIT = 2
        for arguments in (["check"], ["run", "--once"]):
            try:
                cli.main(arguments)
            except SystemExit as exit:
                print("status", exit.code)
    """)
    assert output.count(f"{A}:2: still importing") == output.count("status 1") == 2
    assert "B succeeded" in output


def test_a_file_can_set_a_signal_handler_at_the_start(site):
    site.write(A, "import signal; signal.signal(signal.SIGUSR1, print)\n" + task("A"))
    service = site.start()
    service.wait_for("A succeeded")
    assert "problem" not in service.stop()


def test_a_task_file_can_import_the_module_that_loads_its_folder(site):
    site.write("app.py", "import actors\nNAME = 'shop'\nfolder = actors.load_folder()")
    site.write(A, "from app import NAME\n" + task("A"))
    assert site.python("import app; print(app.folder)") == "1 task\n"
