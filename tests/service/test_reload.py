"""Files that change under a running service."""

import re
from datetime import datetime, timedelta

import pytest

from tests.cluster.harness import until
from tests.service.helpers import AT_ONCE, HOURLY, NOW, counter, task, workers_of

A, B = "schedules/schedule_a.py", "schedules/schedule_b.py"


def test_a_dropped_file_starts_to_run_and_a_removed_one_retires(site):
    (site.path / "schedules").mkdir()
    service = site.start()
    service.wait_for("ready: no tasks")
    site.write(A, task("A"))
    service.wait_for("A succeeded")
    (site.path / A).unlink()
    service.wait_for("A retired")
    assert site.statuses() == {"A": "retired"}
    site.write(A, counter("A", "'back'"))
    service.wait_for("back #2;")


def test_a_change_starts_instances_anew_and_keeps_the_times(site):
    site.write(A, counter("A", "'old'") + task("Hourly", schedule=HOURLY))
    site.write(B, counter("B", "'other'"))
    service = site.start()
    service.wait_for_all("old #1;", "other #1;")
    due = site.json("show", "Hourly")["next_run"]
    # In place and of the same size, which cached bytecode would not notice.
    with (site.path / A).open("r+") as file:
        file.write(site.read(A).replace("old", "new"))
    service.wait_for_all("new #1;", "other #1;")
    assert site.json("show", "Hourly")["next_run"] == due


def test_a_run_under_way_finishes_on_its_old_code_and_adds_its_follow_ups(site):
    body = """
        print("holding")
        while not os.path.exists("go"):
            await trio.sleep(0.02)
        print("ended on", VERSION)
        ctx.then(Next)
        ctx.then(last)
    """
    follow_ups = task("Next", "print('next ran')", None) + "def last(): print('last ran')\n"
    site.write(A, "VERSION = 'old'\n" + task("A", body, AT_ONCE) + follow_ups)
    service = site.start()
    service.wait_for("holding")
    site.write(A, "VERSION = 'new'\n" + task("A", body, AT_ONCE) + follow_ups)
    service.wait_for("reloaded")
    site.write("go", "")
    assert "old" in service.wait_for("ended on")
    service.wait_for_all("next ran", "last ran")
    site.actors("run-now", "A")
    assert "new" in service.wait_for("ended on")


@pytest.mark.parametrize("process", [False, True])
def test_a_file_that_breaks_keeps_its_last_good_version(site, process):
    def version(label):
        body = f"os.write(os.open('said', os.O_WRONLY | os.O_CREAT), {label.encode()})"
        return task("A", body, "OnDemand()", process=process)

    def run_now():
        site.actors("run-now", "A")
        service.wait_for("A succeeded")
        return site.read("said")

    site.write(A, version("one"))
    service = site.start()
    service.wait_for("ready")
    site.write(A, version("two") + "1 / 0\n")
    service.wait_for("schedule_a.py:8: ZeroDivisionError")
    assert run_now() == "one"
    site.write(A, version("six"))
    service.wait_for("reloaded: 1 task\n")
    assert run_now() == "six"


def test_a_changed_helper_is_followed_but_not_into_a_mistake(site):
    site.write("schedules/tools/__init__.py", "from .words import WORD")
    site.write("schedules/tools/words.py", "WORD = 'old'")
    site.write("schedules/between.py", "from tools import WORD")
    site.write(A, "from between import WORD\n" + counter("A", "WORD"))
    site.write(B, counter("B", "'other'"))
    service = site.start()
    service.wait_for_all("old #1;", "other #1;")
    site.write("schedules/tools/words.py", "\nWORD = oops")
    assert re.search(r"schedule_a.py:1: .*tools/words.py:2", service.wait_for("NameError"))
    service.wait_for("old #")
    site.write("schedules/tools/words.py", "WORD = 'new'")
    service.wait_for("new #1;")
    assert service.stop().count("old #1;") == 1


def test_a_helper_that_a_run_imports_is_renewed_too(site):
    site.write("schedules/late.py", "WORD = 'old'")
    site.write(A, task("A", "import late; print('says', late.WORD)"))
    service = site.start()
    service.wait_for("says old")
    site.write("schedules/late.py", "def (")
    service.wait_for("late.py:1: SyntaxError")
    service.wait_for("says old")
    site.write("schedules/late.py", "WORD = 'new'")
    service.wait_for("says new")
    assert "failed" not in service.stop()


def test_a_task_file_follows_another_that_it_imports(site):
    site.write(A, "from schedule_b import WORD\n" + counter("A", "WORD"))
    site.write(B, "WORD = 'old'")
    service = site.start()
    service.wait_for("old #1;")
    site.write(B, "WORD = 'new'")
    service.wait_for("new #1;")


def test_a_second_task_with_an_id_does_not_take_it_over(site):
    site.write(B, counter("Same", "'first'"))
    service = site.start()
    service.wait_for("first #1;")
    site.write(A, counter("Same", "'second'"))
    service.wait_for(f"{A}:3: the id 'Same' is taken by {B}:3")
    service.wait_for("first #")
    assert "second #" not in service.output
    (site.path / B).unlink()
    service.wait_for("second #1;")


def test_a_release_is_followed_by_its_link_and_a_lost_folder_retires_nothing(site):
    site.write("one/schedule_a.py", counter("A", "'one'"))
    site.write("two/schedule_a.py", counter("A", "'two'"))
    link = site.path / "schedules"
    link.symlink_to("one")
    service = site.start()
    service.wait_for("one #1;")
    link.unlink()
    service.wait_for("schedules: this folder does not exist")
    service.wait_for("one #")
    link.symlink_to("two")
    service.wait_for("two #1;")
    assert "retired" not in service.output


def test_the_config_is_followed_but_not_into_a_mistake(site):
    def tasks(*names):
        return "".join(f'[tasks.{name}]\ncommand = "true"\nevery = 0.2\n' for name in names)

    site.write("actors.toml", tasks("a"))
    service = site.start()
    service.wait_for("a succeeded")
    site.write("actors.toml", tasks("a").replace("tasks", "task"))
    service.wait_for("actors.toml: task: unknown key. Did you mean 'tasks'?")
    service.wait_for("a started")
    site.write("actors.toml", "concurrency = 3\n" + tasks("b"))
    service.wait_for_all("a change of concurrency needs a restart", "a retired", "b succeeded")


def test_a_task_that_is_taken_out_during_its_run_is_said_to_retire(site):
    site.write(A, task("A", "await trio.sleep_forever()", AT_ONCE))
    service = site.start()
    service.wait_for("A started")
    (site.path / A).unlink()
    service.wait_for("A retired")


def test_a_schedule_and_an_error_class_of_the_files_own_survive_a_reload(site):
    source = """
        import attrs, datetime
        from actors import Retry, Schedule, Task

        class Flaky(Exception):
            pass

        @attrs.frozen
        class Often(Schedule):
            def next_after(self, instant):
                return instant + datetime.timedelta(seconds=0.1)

        class A(Task):
            schedule = Often()
            retry = Retry(1, delay=0.01, on=Flaky)

            async def run(self, ctx):
                if ctx.attempt == 1:
                    raise Flaky
                print("old retried")
    """
    site.write(A, source)
    service = site.start()
    service.wait_for("old retried")
    site.write(A, source.replace("old", "new"))
    service.wait_for("new retried")
    assert "problem" not in service.stop()


def test_a_long_command_finishes_and_counts_against_the_concurrency_meanwhile(site):
    gate = f'[tasks.long]\ncommand = "until [ -e go ]; do sleep 0.05; done"\n{NOW}'
    site.write("actors.toml", f"concurrency = 1\ngrace = 0\n{gate}")
    site.write(A, "# No task yet.")
    service = site.start()
    service.wait_for("long started")
    site.write(A, task("A", schedule=AT_ONCE))
    service.wait_for("reloaded: 2 tasks")
    assert site.statuses() == {"A": "queued", "long": "running"}
    assert len(workers_of(service)) == 2
    site.write("go", "")
    service.wait_for("long succeeded")
    service.wait_for("A succeeded")
    until(lambda: len(workers_of(service)) == 1)


def test_a_burst_of_saves_loses_no_time_and_leaves_one_worker(site):
    def version(number):
        return f"# Version {number}\n" + task("A", f"print('says {number};')", 'Every("0.5s")')

    site.write(A, version(0))
    service = site.start()
    for last in 0, 1, 9:
        for number in range(1, last + 1):
            site.write(A, version(number))
        service.wait_for(f"says {last};")
    until(lambda: len(workers_of(service)) == 1)
    service.stop()
    times = sorted(datetime.fromisoformat(run["scheduled_for"]) for run in site.json("history"))
    assert times == [times[0] + timedelta(seconds=0.5 * n) for n in range(len(times))]


def test_a_file_that_has_never_loaded_keeps_no_other_from_reloading(site):
    site.write(A, counter("A", "'old'"))
    site.write(B, "1 / 0")
    service = site.start()
    service.wait_for("old #1;")
    site.write(A, counter("A", "'new'"))
    service.wait_for("new #1;")


def test_a_new_worker_that_dies_leaves_the_old_one_running(site):
    site.write(A, counter("A", "'old'"))
    service = site.start()
    service.wait_for("old #1;")
    site.write(A, "import os; os._exit(3)")
    service.wait_for("the new worker has ended, so the old one goes on: exit status 3")
    service.wait_for("old #")
    assert service.stop().count("old #1;") == 1


def test_the_old_worker_goes_on_if_a_plug_in_of_the_new_one_fails(site):
    site.write("plugin.py", ONLY_ONCE)
    site.write("actors.toml", 'plugins = ["plugin:once"]')
    site.write(A, counter("A", "'old'"))
    service = site.start()
    service.wait_for("old #1;")
    site.write(A, counter("A", "'new'"))
    service.wait_for("the old one goes on")
    service.wait_for("old #")


ONLY_ONCE = """
async def once(scheduler, task_status):
    open("taken", "x").close()
    task_status.started()
"""


def test_with_reload_it_follows_the_modules_of_the_application(site):
    site.write("shop/words.py", "WORD = 'old'")
    site.write(A, "from shop.words import WORD\n" + counter("A", "WORD"))
    service = site.start("--reload")
    service.wait_for("old #1;")
    site.write("shop/words.py", "WORD = (")
    service.wait_for("SyntaxError")
    site.write("shop/words.py", "WORD = 'newer'")
    service.wait_for("newer #1;")


EMBEDDED = """
import actors
actors.run(plugins=[actors.load_folder()])
"""


def test_load_folder_imports_changed_files_in_place(site):
    site.write("schedules/tools/__init__.py", "from .words import WORD")
    site.write("schedules/tools/words.py", "WORD = 'old'")
    site.write(A, "from tools import WORD\n" + task("A", "print('says', WORD, flush=True)"))
    program = site.start_python(EMBEDDED)
    program.wait_for("says old")
    site.write("schedules/tools/words.py", "WORD = oops")
    program.wait_for("NameError")
    program.wait_for("says old")
    site.write("schedules/tools/words.py", "WORD = 'new'")
    program.wait_for("says new")
    site.write(B, task("B", "print('added', flush=True)"))
    program.wait_for("added")
