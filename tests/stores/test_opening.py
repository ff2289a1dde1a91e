"""Opening a SQLite file: what is created, and what is refused and left untouched."""

import contextlib
import os
import re
import sqlite3
import tempfile
from pathlib import Path

import pytest
import trio

import actors
from actors import OnDemand, StoreError, open_scheduler
from tests.programs import running
from tests.scheduler.helpers import noop
from tests.stores.helpers import contents, sql


def create(path):
    with actors.connect(f"sqlite:///{path}") as client:
        client.add(noop, OnDemand())


def as_scheduler(url):
    async def main():
        async with open_scheduler(store=url):
            pass

    trio.run(main)


def as_client(url):
    actors.connect(url).tasks()  # not closed: a refusal must leave nothing open


def edited(statement):
    def prepare(path):
        create(path)
        sql(path, statement)

    return prepare


def read_only(path):
    create(path)
    path.chmod(0o444)


def cut_short(path):
    create(path)
    os.truncate(path, 5000)


UNFIT = {
    "text": (lambda path: path.write_text("my notes\n" * 1000), "not a database"),
    "a few bytes": (lambda path: path.write_text("hi"), "not a database"),
    "one byte": (lambda path: path.write_text("\n"), "not a database"),
    "cut short": (cut_short, "malformed"),
    "a folder": (lambda path: path.mkdir(), "not a file"),
    "a pipe": (os.mkfifo, "not a file"),
    "read-only": (read_only, "read-only"),
    "newer": (edited("UPDATE actors_meta SET format = 99"), "format 99, written by a newer"),
    "no format": (edited("DELETE FROM actors_meta"), "actors_meta"),
    "odd format": (edited("UPDATE actors_meta SET format = -1"), "actors_meta"),
}


@pytest.mark.parametrize("use", [as_scheduler, as_client])
@pytest.mark.parametrize(("prepare", "cause"), UNFIT.values(), ids=UNFIT)
def test_an_unfit_file_is_refused_by_name_and_left_untouched(path, use, prepare, cause):
    prepare(path)
    before = contents(path.parent)
    with pytest.raises(StoreError, match=f"{re.escape(str(path))}.*{cause}"):
        use(f"sqlite:///{path}")
    assert contents(path.parent) == before


@pytest.mark.parametrize("use", [as_scheduler, as_client])
def test_a_folder_that_does_not_exist_is_named_and_not_made(tmp_path, use):
    with pytest.raises(StoreError, match=re.escape(f"{tmp_path / 'typo'} does not exist")):
        use(f"sqlite:///{tmp_path}/typo/tasks.db")
    assert contents(tmp_path) == {}


@contextlib.contextmanager
def unprivileged():
    """No folder is read-only to root."""
    ids = os.getresuid()
    os.setresuid(*(ids if os.geteuid() else (65534, 65534, 0)))
    try:
        yield
    finally:
        os.setresuid(*ids)


def test_a_read_only_folder_is_named():
    with tempfile.TemporaryDirectory() as folder:  # pytest's own are closed to other users
        create(path := Path(folder, "tasks.db"))
        path.chmod(0o666)
        path.parent.chmod(0o555)
        with unprivileged(), pytest.raises(StoreError, match=f"folder {folder} is read-only"):
            as_client(f"sqlite:///{path}")


@pytest.mark.parametrize(
    ("url", "advice"),
    [
        ("jobs.db", "sqlite:///jobs.db"),
        ("sqlite://jobs.db", "write 'sqlite:///jobs.db'"),
        ("sqlite:///jobs.db?mode=ro", "no parameters"),
        ("sqlite:///:memory:", "leave store out"),
        ("sqlite:///", "needs a file"),
        ("sqlite:///a\0b", "NUL"),
        ("oracle://me:secret@host/db", r"is oracle://\.\.\.$"),
    ],
)
def test_a_bad_url_is_refused_with_the_right_form(url, advice):
    with pytest.raises(ValueError, match=advice):
        actors.connect(url)


@pytest.mark.parametrize("name", ["jobs.db", "a b%20#é.db", "file:jobs.db", "~nobody-at-all"])
def test_a_relative_path_is_taken_as_written_and_fixed_at_once(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    with actors.connect(f"sqlite:///{name}") as client:
        (tmp_path / "elsewhere").mkdir()
        monkeypatch.chdir("elsewhere")
        client.add(noop, OnDemand())
    assert sql(tmp_path / name, "SELECT id FROM actors_tasks") == [("noop",)]


@pytest.mark.parametrize("tables", [0, 1])
def test_without_create_a_store_that_is_not_there_is_an_error(path, tables):
    if tables:
        sql(path, "CREATE TABLE orders (number)")
    before = contents(path.parent)
    with pytest.raises(StoreError, match="holds no tasks" if tables else "no such file"):
        actors.connect(f"sqlite:///{path}", create=False).tasks()
    assert contents(path.parent) == before


def test_the_tables_go_beside_an_applications_own(path):
    sql(path, "CREATE TABLE orders AS SELECT 7")
    sql(path, "PRAGMA user_version = 12")
    create(path)
    assert sql(path, "SELECT * FROM orders, pragma_user_version") == [(7, 12)]
    names = {name for (name,) in sql(path, "SELECT tbl_name FROM sqlite_master")}
    assert {name for name in names if not name.startswith("actors_")} == {"orders"}


def test_every_commit_is_synced_to_the_write_ahead_log(path, monkeypatch):
    def connect_carelessly(*arguments, connect=sqlite3.connect, **options):
        connections.append(connection := connect(*arguments, **options))
        connection.execute("PRAGMA synchronous = OFF")  # as a build of SQLite may have it
        return connection

    connections = []
    monkeypatch.setattr(sqlite3, "connect", connect_carelessly)
    with actors.connect(f"sqlite:///{path}") as client:
        client.add(noop, OnDemand())
        settings = "SELECT * FROM pragma_journal_mode, pragma_synchronous"
        assert connections[-1].execute(settings).fetchall() == [("wal", 2)]


def test_a_process_that_is_overtaken_by_an_upgrade_stops_writing(path):
    with actors.connect(f"sqlite:///{path}") as client:
        client.add(noop, OnDemand())
        sql(path, "UPDATE actors_meta SET format = 99")
        with pytest.raises(StoreError, match="Upgrade the package"):
            client.cancel("noop")
    assert sql(path, "SELECT id FROM actors_tasks") == [("noop",)]


def test_processes_create_one_file_at_once(tmp_path):
    paths = [tmp_path / f"{number}.db" for number in range(12)]
    with contextlib.ExitStack() as stack:
        programs = [stack.enter_context(running("tests.stores.programs.opener")) for _ in range(3)]
        for path in paths:
            for program in programs:
                program.wait_for("ready")
            for program in programs:
                program.send(path)
        for program in programs:
            program.send("")
            program.finish()
    for path in paths:
        assert sql(path, "SELECT count(*) FROM actors_tasks") == [(3,)]
