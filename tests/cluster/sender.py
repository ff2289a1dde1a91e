"""A program that posts numbered letters. Its arguments: the URL, its name, how many, how long for.

It notes how far it has come in the same transaction, so that it knows after a failed commit.
"""

import contextlib
import random
import sys
import threading
import time

import psycopg
import pymysql

import actors
from tests import mysql
from tests.cluster.node import die_with_the_test

FAULTS = (psycopg.OperationalError, pymysql.OperationalError, actors.StoreError)


def connect(url):
    if not url.startswith("postgres"):
        return mysql.connect(url, init_command="SET default_storage_engine = InnoDB")
    # For a transaction pooler, and for a URL that names a standby too.
    return psycopg.connect(url, prepare_threshold=None, target_session_attrs="read-write")


def create_table(url, names):
    with contextlib.closing(connect(url)) as connection:
        cursor = connection.cursor()
        cursor.execute("CREATE TABLE sent (sender varchar(20) PRIMARY KEY, letters int)")
        for name in names:
            cursor.execute("INSERT INTO sent VALUES (%s, 0)", [name])
        connection.commit()


def send_rest(connection, name, count, seconds):
    client, cursor = actors.connect(connection), connection.cursor()
    # With a lock, since a commit whose answer was lost may still be under way.
    cursor.execute("SELECT letters FROM sent WHERE sender = %s FOR UPDATE", [name])
    [sent] = cursor.fetchone()
    while sent < count:
        numbers = range(sent, sent := min(count, sent + random.randint(1, 10)))
        cursor.execute("UPDATE sent SET letters = %s WHERE sender = %s", [sent, name])
        for number in numbers:
            client.post("counter", [name, number])
        connection.commit()
        time.sleep(seconds * len(numbers) / count)


def main(url, name, count, seconds):
    threading.Thread(target=die_with_the_test, daemon=True).start()
    while True:
        try:
            with contextlib.closing(connect(url)) as connection:
                return send_rest(connection, name, int(count), float(seconds))
        except FAULTS:
            time.sleep(0.1)


if __name__ == "__main__":
    main(*sys.argv[1:])
