"""A program that sends numbers until SIGTERM, each as a letter and as a call.

Its arguments are the URL and its name. It notes how far it has come in the same transaction, so
that it knows after a failed commit.
"""

import contextlib
import random
import signal
import sqlite3
import sys
import threading
import time

import psycopg
import pymysql

import actors
from tests import mysql
from tests.cluster.node import die_with_the_test
from tests.cluster.soak.workload import Tally

FAULTS = (
    psycopg.OperationalError,
    pymysql.OperationalError,
    sqlite3.OperationalError,
    actors.StoreError,
)
LETTERS_PER_SECOND = 5


def connect(url):
    if url.startswith("sqlite"):
        return sqlite3.connect(url.removeprefix("sqlite:///"))
    if not url.startswith("postgres"):
        return mysql.connect(url, init_command="SET default_storage_engine = InnoDB")
    # For a transaction pooler, and for a URL that names a standby too.
    return psycopg.connect(url, prepare_threshold=None, target_session_attrs="read-write")


def create_table(url, names):
    with contextlib.closing(connect(url)) as connection:
        cursor = connection.cursor()
        cursor.execute("CREATE TABLE sent (sender varchar(20) PRIMARY KEY, letters int)")
        for name in names:
            cursor.execute(f"INSERT INTO sent VALUES ('{name}', 0)")
        connection.commit()


def letters_sent(url):
    """By sender."""
    with contextlib.closing(connect(url)) as connection:
        cursor = connection.cursor()
        cursor.execute("SELECT sender, letters FROM sent")
        return dict(cursor.fetchall())


def send_some(connection, name):
    client, cursor, count = actors.connect(connection), connection.cursor(), random.randint(1, 10)
    # The write comes first, and so waits for a commit whose answer was lost.
    cursor.execute(f"UPDATE sent SET letters = letters + {count} WHERE sender = '{name}'")
    cursor.execute(f"SELECT letters FROM sent WHERE sender = '{name}'")
    [(total,)] = cursor.fetchall()
    for number in range(total - count, total):
        client.post("counter", [name, number])
        client.submit(Tally.at("all").count, name, number)
    connection.commit()
    return count


def main(url, name):
    threading.Thread(target=die_with_the_test, daemon=True).start()
    signals = []
    signal.signal(signal.SIGTERM, lambda number, _: signals.append(number))
    while not signals:
        try:
            with contextlib.closing(connect(url)) as connection:
                while not signals:
                    count = send_some(connection, name)
                    print("has sent", count, flush=True)
                    time.sleep(count / LETTERS_PER_SECOND)
        except FAULTS:
            time.sleep(0.1)


if __name__ == "__main__":
    main(*sys.argv[1:])
