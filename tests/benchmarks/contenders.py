"""Who is measured, and the environment that each runs in."""

import subprocess
import sys
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
HOME = ROOT / ".bench"


@dataclass(frozen=True)
class Contender:
    name: str
    packages: tuple[str, ...] = ()
    """With none, it runs in our environment. One without a version gets the version we have."""

    def pins(self):
        return [name if "==" in name else f"{name}=={version(name)}" for name in self.packages]

    def python(self):
        """Its interpreter, which is a copy of ours. The first call installs its packages."""
        if not self.packages:
            return sys.executable
        folder = HOME / self.name.lower().replace(" ", "-")
        python, stamp = folder / "bin" / "python", folder / "installed"
        wanted = "\n".join([sys.version, *self.pins()])
        if not (python.exists() and stamp.exists() and stamp.read_text() == wanted):
            print(f"Installing {self.name}", file=sys.stderr)
            _uv("venv", "--clear", "--python", sys.executable, folder)
            _uv("pip", "install", "--compile-bytecode", "--python", python, *self.pins())
            stamp.write_text(wanted)
        return python


def _uv(*arguments):
    subprocess.run([sys.executable, "-m", "uv", "--quiet", *arguments], check=True)


OURS = Contender("actors")
OURS_ON_ASYNCIO = Contender("actors on asyncio")
OUR_CLIENT = Contender("actors.connect")
OUR_SIDE = (OURS, OURS_ON_ASYNCIO, OUR_CLIENT)
"""The ways of using actors. In one workload, they share the rounds of the peers."""

OUR_ASYNC_TASKS = Contender("actors with async tasks")
OURS_ON_POSTGRES = Contender("actors on PostgreSQL")
BARE_TRIO = Contender("bare trio")
APSCHEDULER_3 = Contender("APScheduler 3", ("apscheduler==3.11.4", "sqlalchemy==2.1.10"))
APSCHEDULER_3_ON_MYSQL = Contender(
    "APScheduler 3 with PyMySQL", (*APSCHEDULER_3.packages, "pymysql", "cryptography")
)
APSCHEDULER_4 = Contender("APScheduler 4", ("apscheduler==4.0.0a6", "anyio==4.16.0", "trio"))
HUEY = Contender("huey", ("huey==3.5.5",))
PGQUEUER = Contender("pgqueuer", ("pgqueuer==1.6.0", "asyncpg==0.32.0", "uvloop==0.24.0"))
PROCRASTINATE = Contender(
    "procrastinate", ("procrastinate==3.10.0", "psycopg", "psycopg-binary", "uvloop")
)
DBOS = Contender("DBOS", ("dbos==3.9.0", "psycopg", "psycopg-binary", "uvloop"))
CELERY = Contender("Celery", ("celery[redis]==5.7.0", "redis==8.2.1"))
MULTIPROCESSING = Contender("multiprocessing.Pool")

BEST_PEER = Contender("the best peer")
"""For a target: whichever peer has the best median."""
