"""A throwaway PostgreSQL server on a free loopback port."""

import contextlib
import itertools
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path

PASSWORD = "s3cret-of-the-tests"
POOL_SIZE = 3
READY = "ready to accept connections"
USER = "nobody" if os.geteuid() == 0 else None  # the server and the pooler refuse to run as root


def find_programs():
    """The folder of the server's programs, or None. `POSTGRES_PROGRAMS` may name it."""
    if chosen := os.environ.get("POSTGRES_PROGRAMS"):
        return Path(chosen).resolve()
    folders = [Path(found).resolve().parent for found in [shutil.which("initdb")] if found]
    if shutil.which("pg_config"):
        folders.append(Path(subprocess.check_output(["pg_config", "--bindir"], text=True).strip()))
    folders += sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    return next((folder for folder in folders if (folder / "initdb").exists()), None)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Server:
    def __init__(self, programs, folder, *, fsync):
        self._programs, self._folder, self._fsync = programs, folder, fsync
        self._names = itertools.count(1)
        self.port = free_port()
        (folder / "password").write_text(PASSWORD)
        if USER:
            shutil.chown(folder, USER)
        options = "-D data -U actors -A password --pwfile password -E UTF8 --no-locale --no-sync"
        self._run("initdb", *options.split())

    def url(self, database="postgres", *, port=None):
        return f"postgresql://actors:{PASSWORD}@127.0.0.1:{port or self.port}/{database}"

    def new_database(self):
        """The name of an empty database."""
        name = f"test{next(self._names)}"
        self.execute(f"CREATE DATABASE {name}")
        return name

    def new_store(self):
        """The URL of an empty schema, which is much quicker to make than a database."""
        name = f"test{next(self._names)}"
        self.execute(f"CREATE SCHEMA {name}")
        return f"{self.url()}?options=-csearch_path%3D{name}"

    def execute(self, sql, database="postgres"):
        import psycopg

        with psycopg.connect(self.url(database), autocommit=True) as connection:
            cursor = connection.execute(sql)
            return cursor.fetchall() if cursor.description else None

    def start(self):
        settings = (
            f"-p {self.port} -c listen_addresses=127.0.0.1 -c unix_socket_directories= "
            f"-c fsync={'on' if self._fsync else 'off'} -c max_prepared_transactions=2"
        )
        self._run("pg_ctl", "start", "-w", "-D", "data", "-l", "log", "-o", settings)

    @property
    def running(self):
        return (self._folder / "data" / "postmaster.pid").exists()

    @property
    def log(self):
        return (self._folder / "log").read_text(errors="replace")

    def stop(self):
        """At once, as in a crash."""
        if self.running:
            self._run("pg_ctl", "stop", "-w", "-D", "data", "-m", "immediate")

    def restart(self):
        self.stop()
        self.start()

    def follow(self, primary):
        """Start anew as the synchronous standby of `primary`."""
        self.stop()
        shutil.rmtree(self._folder / "data")
        self._run(
            "pg_basebackup", "-d", primary.url(), *["-D", "data", "-R", "-c", "fast", "--no-sync"]
        )
        self.start()
        primary.execute("ALTER SYSTEM SET synchronous_standby_names = '*'")
        primary.execute("SELECT pg_reload_conf()")
        while primary.execute("SELECT sync_state FROM pg_stat_replication") != [("sync",)]:
            time.sleep(0.01)

    def promote(self):
        """It takes commits alone, until another follows it."""
        self.execute("ALTER SYSTEM RESET synchronous_standby_names")
        self.execute("SELECT pg_reload_conf()")
        self._run("pg_ctl", "promote", "-w", "-D", "data")

    def crash_a_backend(self):
        """The server then recovers as after any crash, but its main process stays."""
        import psycopg

        log = self._folder / "log"
        recoveries = log.read_text().count(READY)
        with contextlib.closing(psycopg.connect(self.url())) as connection:
            os.kill(connection.info.backend_pid, signal.SIGKILL)
        while log.read_text().count(READY) == recoveries:
            time.sleep(0.01)

    def _run(self, program, *arguments):
        subprocess.run(
            [self._programs / program, *arguments],
            cwd=self._folder,
            user=USER,
            check=True,
            stdout=subprocess.DEVNULL,
            env={"PATH": os.defpath, "LC_ALL": "C"},
        )


def server_folder(kind, *, fsync):
    """Without `fsync` it is in memory, where there is room."""
    roomy = os.path.isdir("/dev/shm") and shutil.disk_usage("/dev/shm").free > 8 << 30
    parent = "/dev/shm" if roomy and not fsync else None
    return tempfile.TemporaryDirectory(prefix=f"actors-{kind}-", dir=parent)


@contextlib.contextmanager
def running_server(*, fsync=False):
    with server_folder("postgres", fsync=fsync) as folder:
        server = Server(find_programs(), Path(folder), fsync=fsync)
        try:
            server.start()
            yield server
        finally:
            server.stop()


def find_pooler():
    return shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")


@contextlib.contextmanager
def running_pooler(server, *, pool_size=POOL_SIZE):
    """PgBouncer in transaction mode, in front of `server`. Yields its port."""
    port = free_port()
    with tempfile.TemporaryDirectory(prefix="actors-pooler-") as name:
        folder = Path(name)
        (folder / "users").write_text(f'"actors" "{PASSWORD}"\n')
        (folder / "pooler.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={server.port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            "auth_type = plain\nauth_file = users\n"
            f"pool_mode = transaction\ndefault_pool_size = {pool_size}\nserver_round_robin = 1\n"
            "server_login_retry = 1\n"
        )
        if USER:
            shutil.chown(folder, USER)
        with subprocess.Popen([find_pooler(), "-q", "pooler.ini"], cwd=folder, user=USER) as pooler:
            try:
                while not _listens(port):
                    assert pooler.poll() is None, "pgbouncer has ended"
                    time.sleep(0.01)
                yield port
            finally:
                pooler.kill()


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
