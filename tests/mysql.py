"""Throwaway MySQL and MariaDB servers on free loopback ports."""

import contextlib
import itertools
import os
import shutil
import subprocess
import time
from pathlib import Path
from urllib.parse import urlsplit

from tests.postgres import PASSWORD, free_port, server_folder

ROOT = Path(__file__).parents[1]

KINDS = ("mysql", "mariadb")

# Small and quick. The defaults for text, time and sql_mode are the worst that a store may meet.
SETTINGS = """
--bind-address=127.0.0.1 --socket=socket --pid-file=pid --skip-name-resolve --skip-log-bin
--performance-schema=OFF --innodb-buffer-pool-size=128M --innodb-file-per-table=OFF
--innodb-use-native-aio=OFF --max-allowed-packet=16M
"""
AWKWARD = """
--character-set-server=latin1 --default-time-zone=+05:45 --default-storage-engine=MyISAM
--sql-mode=ANSI,NO_BACKSLASH_ESCAPES,HIGH_NOT_PRECEDENCE,ONLY_FULL_GROUP_BY
"""
NO_FSYNC = "--innodb-flush-log-at-trx-commit=2 --innodb-doublewrite=OFF"
OF_KIND = {
    "mysql": "--mysqlx=OFF --innodb-redo-log-capacity=64M --secure-file-priv=NULL",
    "mariadb": "--innodb-log-file-size=64M",
}
NO_TLS = {"mysql": "--tls-version=", "mariadb": "--skip-ssl"}
AS_USER = ["--user=root"] if os.geteuid() == 0 else []


def find_server(kind):
    """The server's program, or None. MYSQLD and MARIADBD name one."""
    if kind == "mariadb":
        path = f"{os.environ['PATH']}:/usr/sbin"
        return os.environ.get("MARIADBD") or shutil.which("mariadbd", path=path)
    found = shutil.which("mysqld", path=f"{ROOT / '.tools/mysql/bin'}:{os.environ['PATH']}")
    is_mysql = found and "maria" not in Path(found).resolve().name
    return os.environ.get("MYSQLD") or (found if is_mysql else None)


def connect(url, **options):
    import pymysql

    parts = urlsplit(url)
    return pymysql.connect(
        host=parts.hostname,
        port=parts.port,
        user=parts.username,
        password=parts.password,
        database=parts.path[1:] or None,
        ssl_disabled=True,
        **options,
    )


def execute(connection, sql):
    with connection.cursor() as cursor:
        cursor.execute(sql)
        return list(cursor.fetchall())


class Server:
    def __init__(self, kind, folder, *, fsync, certificate):
        self.kind, self._program, self._folder = kind, Path(find_server(kind)), folder
        self._names = itertools.count(1)
        self._process = None
        self.port = free_port()
        # A server that starts deletes all temporary tables in its tmpdir, which can crash another.
        folders = [f"--datadir={folder / 'data'}", f"--tmpdir={folder}"]
        self._common = ["--no-defaults", *folders, *AS_USER]
        self._settings = f"{SETTINGS} {OF_KIND[kind]} {'' if fsync else NO_FSYNC + AWKWARD}".split()
        if certificate:
            self._settings += [f"--ssl-cert={certificate}", f"--ssl-key={certificate}"]
        else:
            self._settings.append(NO_TLS[kind])
        (folder / "init.sql").write_text(
            f"CREATE USER IF NOT EXISTS actors IDENTIFIED BY '{PASSWORD}';\n"
            "GRANT ALL ON *.* TO actors WITH GRANT OPTION;\n"
        )
        if kind == "mysql":
            command = [
                self._program,
                *self._common,
                "--initialize-insecure",
                *OF_KIND[kind].split(),
                NO_TLS[kind],
            ]
        else:
            path = f"{self._program.parent}:{os.environ['PATH']}"
            command = [shutil.which("mariadb-install-db", path=path), *self._common]
            command += ["--skip-test-db", *OF_KIND[kind].split(), NO_TLS[kind]]
        subprocess.run([*command, *NO_FSYNC.split()], check=True, capture_output=True)

    def url(self, database=""):
        return f"{self.kind}://actors:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def new_store(self):
        return self.url(self.new_database())

    def new_database(self):
        """The name of an empty database."""
        name = f"test{next(self._names)}"
        self.execute(f"CREATE DATABASE {name}")
        return name

    def execute(self, sql):
        with connect(self.url(), autocommit=True) as connection:
            return execute(connection, sql)

    def start(self):
        import pymysql

        log = self._folder / "log"
        own = [f"--port={self.port}", f"--init-file={self._folder / 'init.sql'}"]
        with log.open("w") as output:
            command = [self._program, *self._common, *self._settings, *own]
            self._process = subprocess.Popen(command, stdout=output, stderr=output)
        while True:
            assert self.running, log.read_text()
            with contextlib.suppress(pymysql.OperationalError):
                return self.execute("SELECT 1")
            time.sleep(0.05)

    @property
    def running(self):
        return self._process is not None and self._process.poll() is None

    @property
    def log(self):
        """Since the last start."""
        status = self._process.poll()
        ending = "" if status is None else f"It has ended with the status {status}."
        return (self._folder / "log").read_text(errors="replace") + ending

    def stop(self):
        """At once, as in a crash."""
        if self.running:
            self._process.kill()
            self._process.wait()

    def restart(self):
        assert self.running, self.log
        self.stop()
        self.start()


@contextlib.contextmanager
def running_server(kind, *, fsync=False, certificate=None):
    """With `fsync` it is as it would be deployed. The file `certificate` has the key too."""
    with server_folder(kind, fsync=fsync) as folder:
        server = Server(kind, Path(folder), fsync=fsync, certificate=certificate)
        try:
            server.start()
            yield server
        finally:
            server.stop()
