"""Stores in processes whose surroundings differ: umask, forks, gevent and Windows' sockets."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import actors

UNDER_GEVENT = """
from gevent import monkey
monkey.patch_all()

import asyncio, sys, actors

async def on_asyncio():
    async with actors.open_scheduler():
        pass

for start in (actors.background().__enter__, actors.run, lambda: asyncio.run(on_asyncio())):
    try:
        start()
    except RuntimeError as error:
        print(error)
actors.connect(sys.argv[1]).submit("os:getpid")
"""

FORKED_DURING_A_CALL = """
import os, sys, threading, actors
from actors._db import pool

pool.FORK_TIMEOUT = 0
under_way = threading.Event()

def stall(done, total):
    under_way.set()
    threading.Event().wait()

source, target = sys.argv[1:]
with actors.connect(source) as client:
    client.submit("os:getpid")
copying = {"source": source, "target": target, "progress": stall}
threading.Thread(target=actors.copy_store, kwargs=copying, daemon=True).start()
under_way.wait()
if not os.fork():
    try:
        actors.connect(target).tasks()
    except actors.StoreError as error:
        print(error, flush=True)
    os._exit(0)
os.wait()
"""


def output_of(program, *arguments):
    return subprocess.check_output([sys.executable, "-c", program, *arguments], text=True)


def modes(folder):
    return {file.name: file.stat().st_mode & 0o777 for file in folder.iterdir()}


@pytest.fixture
def open_umask():
    usual = os.umask(0)
    yield
    os.umask(usual)


def test_a_new_sqlite_file_is_its_owners_alone(path, open_umask):
    with actors.connect(f"sqlite:///{path}") as client:
        client.submit("os:getpid")
        assert modes(path.parent) == {f"tasks.db{end}": 0o600 for end in ("", "-wal", "-shm")}


def test_an_existing_file_keeps_its_mode_and_its_backup_is_private(path, open_umask):
    shutil.copy(Path(__file__).parent / "formats/2.db", path)
    path.chmod(0o664)
    with actors.connect(f"sqlite:///{path}") as client:
        client.stats()
    assert modes(path.parent) == {"tasks.db": 0o664, "tasks.db.format2": 0o600}


def test_a_child_is_refused_a_file_that_was_in_use_at_the_fork(tmp_path):
    stores = (f"sqlite:///{tmp_path}/{name}.db" for name in ("source", "target"))
    assert "was forked" in output_of(FORKED_DURING_A_CALL, *stores)


def test_under_gevent_a_scheduler_says_to_use_a_client(path):
    said = output_of(UNDER_GEVENT, f"sqlite:///{path}").splitlines()
    assert ["gevent" in line and "actors.connect" in line for line in said] == [True] * 3
    with actors.connect(f"sqlite:///{path}") as client:
        assert len(client.tasks()) == 1


def test_postgres_works_where_sockets_are_not_files(postgres, monkeypatch):
    url = postgres.new_store()
    with monkeypatch.context() as as_on_windows:
        as_on_windows.delattr(os, "dup")
        as_on_windows.delattr(os, "close")
        with actors.background(store=url, poll="1h") as scheduler, actors.connect(url) as client:
            assert client.submit("os:getpid").result(timeout=10) == os.getpid()
            assert scheduler.health() is None
