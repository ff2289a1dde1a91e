"""Which files and classes of a folder become tasks."""

import shutil

from tests.programs import ROOT
from tests.service.helpers import AT_ONCE, HOURLY, task


def test_files_that_begin_with_the_prefix_are_loaded_in_any_letter_case(site):
    site.write("schedules/schedule_a.py", task("A", schedule=AT_ONCE))
    site.write("schedules/Schedule.Backup.py", task("B", schedule=AT_ONCE))
    site.write("schedules/SCHEDULE-ü 2.PY", task("C", schedule=AT_ONCE, process=True))
    site.write("schedules/other.py", "raise SystemExit('loaded')")
    site.write("schedules/schedule_a.py.bak", "raise SystemExit('loaded')")
    site.actors("run", "--once")
    assert {run["task_id"]: run["outcome"] for run in site.json("history")} == dict.fromkeys(
        "ABC", "succeeded"
    )


def test_the_folder_and_the_prefix_can_be_named(site):
    site.write("jobs/job_a.py", task("A"))
    site.write("jobs/schedule_b.py", task("B"))
    output = site.actors("check", "jobs", "--prefix", "JOB")
    assert "job_a:A" in output
    assert "1 task, no problems" in output


def test_only_a_files_own_classes_with_a_schedule_are_declared(site):
    site.write("schedules/helper.py", task("Imported"))
    site.write(
        "schedules/schedule_a.py",
        "from helper import Imported\n"
        + task("FollowUp", "print('followed up')", schedule=None)
        + task("Main", "ctx.then(FollowUp)", AT_ONCE)
        + "Alias = Main\n",
    )
    service = site.start()
    service.wait_for("followed up")
    assert [each["id"] for each in site.json("list") if each["app"]] == ["Main"]


def test_a_file_cannot_hide_the_standard_library(site):
    site.write("schedules/colorsys.py", task("A", "import colorsys; colorsys.ONE_THIRD", AT_ONCE))
    assert "A succeeded" in site.actors("run", "--once", "--prefix", "")


def test_a_bad_file_is_reported_with_its_line_and_the_others_run(site):
    site.write("schedules/schedule_bad.py", "import os\n\nimport no_such_module\n")
    site.write("schedules/schedule_good.py", task("Good"))
    service = site.start()
    service.wait_for("schedules/schedule_bad.py:3: ModuleNotFoundError")
    service.wait_for("Good succeeded")
    assert "Traceback" not in service.stop()


def test_a_file_that_is_bad_at_the_start_retires_nothing(site):
    site.write("schedules/schedule_a.py", task("A", schedule=HOURLY))
    site.write("schedules/schedule_b.py", task("B", schedule=HOURLY))
    site.actors("run", "--once")
    site.write("schedules/schedule_a.py", "def (")
    (site.path / "schedules/schedule_b.py").unlink()
    site.actors("run", "--once", status=1)
    assert site.statuses() == {"A": "waiting", "B": "retired"}


def test_a_task_that_was_taken_out_does_not_get_a_last_run(site):
    site.write("actors.toml", '[tasks.gone]\ncommand = "true"\nevery = 0.01')
    site.actors("run", "--once")
    site.write("actors.toml", "# No tasks.")
    service = site.start()
    service.wait_for("ready")
    assert "gone retired" in service.stop()
    assert "gone started" not in service.output


def test_a_program_can_embed_a_folder(site):
    site.write("schedules/schedule_a.py", task("A", schedule=HOURLY))
    site.write("schedules/schedule_bad.py", "1 / 0")
    site.write("schedules/schedule_clash.py", task("Clash", schedule=HOURLY, id="own"))
    output = site.python("""
        import pathlib, trio, actors

        async def main():
            own = actors.TaskSpec(print, actors.OnDemand(), id="own")
            folder = actors.load_folder("schedules", also=[own])
            async with actors.open_scheduler(plugins=[folder]) as scheduler:
                print([each.task for each in await scheduler.tasks()])
                print([problem.path.name for problem in folder.problems])
                async with scheduler.events() as events:
                    source = pathlib.Path("schedules/schedule_a.py").read_text()
                    source = source.replace("class A", "class B").replace("1h", "0.1s")
                    pathlib.Path("schedules/schedule_b.py").write_text(source)
                    print("then", (await anext(events)).task_id)

        trio.run(main)
        try:
            actors.load_folder("nowhere")
        except ValueError as error:
            print(error)
    """)
    assert output.splitlines()[-4:] == [
        "['schedule_a:A', 'builtins:print']",
        "['schedule_bad.py', 'schedule_clash.py']",
        "then B",
        "nowhere: this folder does not exist",
    ]


def test_the_demo_runs(site):
    shutil.copytree(
        ROOT / "demo/schedules", site.path / "demo", ignore=shutil.ignore_patterns("*.db*")
    )
    service = site.start("--config", "demo/actors.toml")
    service.wait_for_all("ready: 4 tasks,", "% of / is free", "date succeeded")
    assert "problem" not in service.stop()


DECORATED = """
import actors
from helper import imported

@actors.task(priority=2)
def follow_up(word):
    print(word)

@actors.task(schedule=actors.Once(), id="main")
def first(ctx):
    ctx.then(follow_up, data={"word": "followed up"})

alias = first
"""


def test_a_files_own_decorated_functions_with_a_schedule_are_declared(site):
    site.write(
        "schedules/helper.py",
        "import actors\n@actors.task(schedule=actors.Once())\ndef imported(): ...",
    )
    site.write("schedules/schedule_a.py", DECORATED)
    site.start().wait_for("followed up")
    assert [each["id"] for each in site.json("list") if each["app"]] == ["main"]


def test_a_scheduled_function_that_lacks_its_data_is_reported_with_its_line(site):
    site.write(
        "schedules/schedule_a.py",
        "import actors\n\n@actors.task(schedule=actors.Once())\ndef greet(name): ...",
    )
    assert "schedule_a.py:3: greet: greet() needs 'name'" in site.actors("check", status=1)
