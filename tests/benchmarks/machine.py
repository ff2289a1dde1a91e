"""The hardware and the versions that figures were taken with."""

import os
import platform
import re
import sqlite3
import subprocess
from importlib.metadata import version
from pathlib import Path

from tests.mysql import find_server
from tests.postgres import find_programs


def describe(contenders):
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    software = [
        f"{platform.python_implementation()} {platform.python_version()}",
        *(f"{name} {version(name)}" for name in ("trio-actors", "trio", "psycopg")),
        f"SQLite {sqlite3.sqlite_version}",
        *_postgres(),
        *_mysql(),
    ]
    lines = [
        f"Hardware: {_processor()}, {os.cpu_count()} cores, {memory:.0f} GiB",
        f"System: {platform.system()} {platform.release()}, load {os.getloadavg()[0]:.2f} at start",
        f"Software: {', '.join(software)}",
    ]
    for peer in contenders:
        if peer.packages:
            lines.append(f"{peer.name}: {', '.join(peer.pins()).replace('==', ' ')}")
    return "\n".join(f"- {line}" for line in lines)


def _processor():
    info = Path("/proc/cpuinfo")
    found = info.exists() and re.search(r"model name\s*: (.+)", info.read_text())
    return found[1] if found else platform.processor() or platform.machine()


def _mysql():
    if (program := find_server("mysql")) is None:
        return []
    return [f"MySQL {subprocess.check_output([program, '--version'], text=True).split()[2]}"]


def _postgres():
    if (programs := find_programs()) is None:
        return []
    banner = subprocess.check_output([programs / "postgres", "--version"], text=True)
    return [f"PostgreSQL {banner.split()[2]}"]
