"""The app follows the project's settings as Django's own apps do."""

import json
import sqlite3
import textwrap
from contextlib import closing

import pytest

import actors
from tests.django.sites import Site, database
from tests.installed import require
from tests.postgres import find_pooler, running_pooler

SQLITE = "django.db.backends.sqlite3"

WITH_TOKENS = """
from pathlib import Path
from django.db.backends.{vendor} import base

class DatabaseWrapper(base.DatabaseWrapper):
    def get_connection_params(self):
        return super().get_connection_params() | {{"password": Path("token").read_text()}}
"""

IN_A_SCHEMA = """
from django.db.backends.signals import connection_created

def choose_schema(connection, **_):
    connection.cursor().execute("SET search_path = jobs")

connection_created.connect(choose_schema)
"""

CONFIGURED = """
import django
from django.conf import settings

settings.configure(INSTALLED_APPS=["actors.django"], TIME_ZONE="Asia/Tokyo", USE_TZ=False)
django.setup()

from datetime import datetime
from actors import DailyAt, Once

print(DailyAt("09:00").tz, Once(datetime(2030, 1, 1, 9)).at)
"""


def our_tables(file):
    with closing(sqlite3.connect(file)) as connection:
        return connection.execute(
            "SELECT 1 FROM sqlite_master WHERE name LIKE 'actors%'"
        ).fetchall()


@pytest.mark.parametrize("kind", ["postgres", "mariadb"])
def test_the_worker_connects_again_with_a_password_that_has_changed(tmp_path, request, kind):
    server = request.getfixturevalue(kind)
    if kind == "postgres":
        vendor, url = "postgresql", server.url(name := server.new_database())
        server.execute("CREATE USER rotating PASSWORD 'first'")
        server.execute(f"ALTER DATABASE {name} OWNER TO rotating")
        change = [
            "ALTER USER rotating PASSWORD 'second'",
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = 'rotating'",
        ]
    else:
        vendor, url = "mysql", server.new_store()
        server.execute("CREATE USER rotating IDENTIFIED BY 'first'")
        server.execute(f"GRANT ALL ON {database(url)['NAME']}.* TO rotating")
        change = ["ALTER USER rotating IDENTIFIED BY 'second'", "KILL USER rotating"]
    default = database(url, ENGINE=f"{vendor}_with_tokens", USER="rotating", PASSWORD="")
    site = Site(tmp_path, DATABASES={"default": default})
    (engine := site.folder / default["ENGINE"]).mkdir()
    (engine / "base.py").write_text(WITH_TOKENS.format(vendor=vendor))
    (site.folder / "token").write_text("first")
    with site.worker(), actors.connect(url) as client:
        (site.folder / "token").write_text("second")
        for statement in change:
            server.execute(statement)
        assert client.submit("os:getpid").result(timeout=10)


def test_the_command_takes_the_role_and_the_schema_behind_a_pooler(tmp_path, postgres):
    require(find_pooler(), "PgBouncer")
    name = postgres.new_database()
    postgres.execute("CREATE ROLE owner_of_jobs")
    postgres.execute("CREATE SCHEMA jobs AUTHORIZATION owner_of_jobs", name)
    with running_pooler(postgres, pool_size=1) as port:
        default = database(postgres.url(name, port=port), OPTIONS={"assume_role": "owner_of_jobs"})
        site = Site(tmp_path, DATABASES={"default": default})
        (site.folder / "lab/__init__.py").write_text(IN_A_SCHEMA)
        site.manage("actors", "run", "--once")
    found = "SELECT schemaname, tableowner FROM pg_tables WHERE tablename = 'actors_tasks'"
    assert postgres.execute(found, name) == [("jobs", "owner_of_jobs")]


def test_a_mail_in_memory_is_no_sign_of_a_test(tmp_path):
    site = Site(tmp_path, ACTORS={"store": "sqlite:///own.db"})
    site.shell("""
        from django.core.mail.backends.locmem import EmailBackend
        from lab import jobs

        EmailBackend().send_messages([])
        jobs.write.enqueue("x")
    """)
    with actors.connect(f"sqlite:///{site.folder}/own.db") as client:
        assert len(client.tasks()) == 1


def test_times_are_in_the_zone_of_settings_that_are_configured_by_hand(tmp_path):
    said = Site(tmp_path).manage(program=("-c", CONFIGURED))
    assert said == "Asia/Tokyo 2030-01-01 00:00:00+00:00\n"


def test_no_tables_are_made_where_a_router_refuses_them(tmp_path):
    site = Site(tmp_path, DATABASE_ROUTERS=["routing.Router"])
    (site.folder / "routing.py").write_text(
        "class Router:\n"
        "    def allow_migrate(self, db, app_label, **hints): return app_label == 'lab'"
    )
    site.manage("migrate", "--run-syncdb")
    assert "a router" in site.manage("actors", "run", "--once", status=1)
    enqueue = "from lab import jobs; jobs.write.enqueue('x')"
    assert "holds no tasks" in site.manage("shell", "-c", enqueue, status=1)
    assert not our_tables(site.folder / "db.sqlite3")


def test_syncdb_leaves_no_tables_in_a_database_that_is_not_the_store(tmp_path):
    databases = {name: {"ENGINE": SQLITE, "NAME": f"{name}.db"} for name in ("default", "jobs")}
    site = Site(tmp_path, DATABASES=databases, ACTORS={"store": "jobs"})
    for alias in databases:
        site.manage("migrate", "--run-syncdb", "--database", alias)
    assert our_tables(site.folder / "jobs.db")
    assert not our_tables(site.folder / "default.db")


def test_code_in_the_settings_may_be_given_by_name(tmp_path):
    named = {"middleware": ["hooks.around"], "on_event": "hooks:hear", "plugins": ["hooks.beside"]}
    site = Site(tmp_path, ACTORS=named)
    hooks = """
        import contextlib

        def around(ctx): return contextlib.nullcontext(print("around a run"))
        def hear(event): print("heard an event")
        async def beside(scheduler):
            print("beside the tasks")
            await scheduler.submit("os:getpid")
    """
    (site.folder / "hooks.py").write_text(textwrap.dedent(hooks))
    with site.running("actors", "run") as worker:
        worker.wait_for("around a run")
        worker.wait_for("heard an event")

    site.settings = {"ACTORS": {"middleware": ["hooks.arond"]}}
    assert "cannot import 'hooks:arond'" in site.manage("check", status=1)


def test_djangos_connection_leaves_checkpoints_to_the_worker_where_they_are_unsafe(tmp_path):
    said = Site(tmp_path).shell("""
        import json, sqlite3
        from django.db import connection

        for sqlite3.sqlite_version_info in (3, 51, 2), (3, 51, 3):
            print(json.dumps(connection.cursor().execute("PRAGMA wal_autocheckpoint").fetchone()))
            connection.close()
    """)
    assert list(map(json.loads, said.splitlines())) == [[0], [1000]]
