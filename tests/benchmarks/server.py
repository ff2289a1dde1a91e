"""The database server of a workload."""

import contextlib

from tests import mysql
from tests.benchmarks.processes import Failed
from tests.postgres import find_programs, running_server


@contextlib.contextmanager
def durable_server(size):
    """A `setup` that gives each measurement the `url` of a throwaway server's database."""
    if find_programs() is None:
        raise Failed("PostgreSQL is not installed")
    with running_server(fsync=True) as server:
        yield {"url": server.url(server.new_database())}


@contextlib.contextmanager
def mysql_server(size):
    """A `setup` that gives the `url` of a throwaway MySQL server, with no database."""
    if mysql.find_server("mysql") is None:
        raise Failed("MySQL is not installed")
    with mysql.running_server("mysql", fsync=True) as server:
        yield {"url": server.url()}


EMPTY = ("DROP SCHEMA IF EXISTS public, dbos CASCADE", "CREATE SCHEMA public")
SETTLE = ("VACUUM ANALYZE", "CHECKPOINT")
"""What the server would get round to after a bulk load, and otherwise do during a measurement."""


def execute(url, *statements):
    import psycopg

    with psycopg.connect(url, autocommit=True) as connection:
        for statement in statements:
            connection.execute(statement)
