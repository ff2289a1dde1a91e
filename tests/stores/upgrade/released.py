"""The last versions that wrote formats 1 and 2, and stores that they write on each database."""

import contextlib
import functools
import json
import shutil
import sqlite3
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from tests import mysql
from tests.programs import ROOT, environment
from tests.stores.helpers import sql

COMMITS = {1: "12427a8", 2: "ad45c48"}

# The programs need these modules of the tests, whose later versions may import newer names.
_PATHS = ("actors", "tests/scheduler/helpers.py", "tests/stores/helpers.py")


class Release:
    def __init__(self, number, folder):
        self.number = number
        command = ["git", "archive", COMMITS[number], *_PATHS]
        archive = shutil.which("git") and subprocess.run(command, cwd=ROOT, capture_output=True)
        if not (archive and archive.stdout):
            pytest.skip(f"git does not have the commit {COMMITS[number]} here")
        subprocess.run(["tar", "-x"], cwd=folder, input=archive.stdout, check=True)
        self.variables = {"PYTHONSAFEPATH": "1", "PYTHONPATH": f"{folder}:{ROOT}"}
        """With these, `import actors` finds this version."""

    def run(self, action, url):
        """Return the answer of a function of `old.py`."""
        command = [sys.executable, "-m", "tests.stores.upgrade.old", str(self.number), action, url]
        return json.loads(subprocess.check_output(command, env=environment() | self.variables))


class Original:
    """A store whose node was killed. Tests work on copies of it."""

    def __init__(self, release, kind, server, new_folder):
        self.release, self.kind = release, kind
        self._server, self._new_folder = server, new_folder
        self._url = self.empty()
        self.seen = release.run("write", self._url)
        """What the release itself has read from it."""

    @functools.cached_property
    def sequel(self):
        """What the release itself goes on to do with it."""
        return self.release.run("go_on", self.copy())

    def empty(self):
        if self.kind == "sqlite":
            return f"sqlite:///{self._new_folder() / 'jobs.db'}"
        return self._server.url(self._server.new_database())

    def copy(self):
        url = self.empty()
        source, target = (urlsplit(each).path[1:] for each in (self._url, url))
        if self.kind == "sqlite":
            sql(source, "VACUUM INTO ?", target)
        elif self.kind == "postgres":
            self._server.execute(f"DROP DATABASE {target}")
            self._server.execute(f"CREATE DATABASE {target} TEMPLATE {source}")
        else:
            for table in table_names(self._url):
                execute(url, f"CREATE TABLE {table} LIKE {source}.{table}")
                execute(url, f"INSERT INTO {table} SELECT * FROM {source}.{table}")
        return url


def path_of(url):
    return Path(url.removeprefix("sqlite:///"))


def connect(url, *, autocommit):
    """A connection of the database's own driver."""
    if url.startswith("sqlite"):
        return sqlite3.connect(path_of(url), isolation_level=None if autocommit else "")
    if url.startswith("postgres"):
        import psycopg

        return psycopg.connect(url, autocommit=autocommit)
    return mysql.connect(url, autocommit=autocommit, charset="utf8mb4")


def execute(url, statement):
    with contextlib.closing(connect(url, autocommit=True)) as connection:
        cursor = connection.cursor()
        cursor.execute(statement)
        return list(cursor.fetchall()) if cursor.description else []


def table_names(url):
    listing = {
        "sqlite": "SELECT name FROM sqlite_master WHERE type = 'table'",
        "postgresql": "SELECT tablename FROM pg_tables WHERE schemaname = 'public'",
    }.get(urlsplit(url).scheme, "SHOW TABLES")
    return sorted(name for (name,) in execute(url, listing))


def contents(url):
    return {name: execute(url, f"SELECT * FROM {name} ORDER BY 1") for name in table_names(url)}
