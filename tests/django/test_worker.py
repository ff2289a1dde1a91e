"""`manage.py actors` in real processes."""

import json
import os
import textwrap
import threading

import pytest

import actors
from tests.cluster.harness import until
from tests.django.sites import Site, database

ONE_OF_EACH = """
    from actors.django import client
    from lab import jobs

    for task in (jobs.write, jobs.write_async):
        assert client.result(task.enqueue(task.name).id, timeout=30) == task.name
"""

UNCOMMITTED = """
    from django.db import transaction
    from actors.django import client
    from lab import jobs

    with transaction.atomic():
        result = jobs.write.enqueue("late")
        print("enqueued")
        input()
    print(client.result(result.id, timeout=30))
"""

MANY = """
    from django.db import transaction
    from actors.django import client
    from lab import tasks

    with transaction.atomic():
        pair = (tasks.write, tasks.write_async)
        handles = [client.submit(pair[n % 2], "x") for n in range({runs})]
    assert all(handle.result(timeout=600) == "x" for handle in handles)
"""
RUNS = int(os.environ.get("DJANGO_RUNS", 100))


def migrated(folder, **settings):
    site = Site(folder, **settings)
    site.manage("migrate", "--run-syncdb")
    return site


def test_on_sqlite_tasks_and_the_worker_share_the_write_lock(tmp_path):
    site = migrated(tmp_path)
    with site.worker() as worker:
        site.shell(
            MANY.format(runs=40)
            + """
    from lab.tasks import write
    for text in "ab":
        assert client.using(process="pool").submit(write, text).result(timeout=30) == text
    from lab.jobs import write_in_process
    assert client.result(write_in_process.enqueue("p").id, timeout=30) == "p"
    """
        )
        worker.process.terminate()
        assert "locked" not in worker.finish()


def test_on_postgres_it_waits_for_commits_leaks_nothing_and_outlasts_a_restart(tmp_path, postgres):
    name = postgres.new_database()
    default = database(postgres.url(name), CONN_MAX_AGE=None, OPTIONS={"assume_role": "actors"})
    site = migrated(tmp_path, DATABASES={"default": default})
    of_tasks = f"datname = '{name}' AND application_name != 'actors'"
    with site.worker("--concurrency", "4") as worker:
        # Its log would fill the pipe.
        threading.Thread(target=worker.process.stdout.read, daemon=True).start()
        with site.running("shell", "-v0", "-c", textwrap.dedent(UNCOMMITTED)) as view:
            view.wait_for("enqueued")
            site.shell(
                MANY.format(runs=RUNS)
                + "    assert len(client.history(limit=None)) == len(handles)"
            )
            view.send("")
            assert view.finish().endswith("late\n")
        [(kept,)] = postgres.execute(f"SELECT count(*) FROM pg_stat_activity WHERE {of_tasks}")
        assert 1 <= kept <= 12  # one for each thread that has run a plain task

        postgres.restart()
        site.shell(ONE_OF_EACH)
        assert worker.process.poll() is None


@pytest.mark.parametrize("checks", [False, True])
def test_no_run_gets_a_dead_connection_from_djangos_pool(tmp_path, postgres, checks):
    pooled = {"OPTIONS": {"pool": {"min_size": 8, "timeout": 5}}, "CONN_HEALTH_CHECKS": checks}
    name = postgres.new_database()
    site = migrated(tmp_path, DATABASES={"default": database(postgres.url(name), **pooled)})
    of_tasks = f"pg_stat_activity WHERE datname = '{name}' AND application_name != 'actors'"
    with site.worker():
        site.shell(ONE_OF_EACH)
        for task in ("write", "write_async"):
            until(lambda: len(postgres.execute(f"SELECT 1 FROM {of_tasks}")) >= 8)
            postgres.execute(f"SELECT pg_terminate_backend(pid) FROM {of_tasks}")
            with actors.connect(postgres.url(name)) as client:
                assert client.submit(f"lab.tasks:{task}", text="x").result(timeout=30) == "x"


def test_on_mariadb_and_through_the_projects_logging(tmp_path, mariadb):
    logging = {
        "version": 1,
        "formatters": {"own": {"format": "OWN %(name)s %(message)s"}},
        "handlers": {"own": {"class": "logging.StreamHandler", "formatter": "own"}},
        "root": {"handlers": ["own"], "level": "INFO"},
    }
    site = migrated(tmp_path, DATABASES={"default": database(mariadb.new_store())}, LOGGING=logging)
    with site.worker() as worker:
        site.shell(ONE_OF_EACH)
        worker.process.terminate()
        lines = worker.finish().splitlines()
    assert any(line.startswith("OWN actors.service ready") for line in lines)
    assert sum("OWN django.tasks" in line and "SUCCESSFUL" in line for line in lines) == 2
    assert all(line.startswith("OWN") for line in lines)


def test_a_store_of_its_own_gets_tasks_at_the_commit(tmp_path):
    scheduled = {"store": "sqlite:///own.db", "tasks": ["lab.more:weekly"]}
    site = migrated(tmp_path, ACTORS=scheduled)
    assert (site.folder / "own.db").exists()
    (site.folder / "lab/more.py").write_text(
        "import actors\nfrom django.tasks import task\n"
        "@task\n@actors.task(schedule=actors.Cron('@weekly'))\ndef weekly(): pass"
    )
    site.shell("""
        from django.db import transaction
        from lab import jobs

        for text in ("undone", "kept"):
            with transaction.atomic():
                jobs.write.enqueue(text)
                transaction.set_rollback(text == "undone")
    """)
    site.manage("actors", "run", "--once")
    nightly, weekly, written = json.loads(
        site.manage("actors", "list", "--json", "--settings=settings")
    )
    assert "Asia/Kathmandu" in str(nightly["schedule"])
    assert weekly["task"] == "lab.more:weekly"
    assert (written["status"], written["data"]["text"]) == ("done", "kept")
    assert "Did you mean 'nightly'" in site.manage("actors", "show", "nightli", status=1)
