"""A program that posts numbered letters. Its arguments: the URL, its name, how many, how long for.

It notes how far it has come in the same transaction, so that it knows after a failed commit.
"""

import contextlib
import random
import sys
import threading
import time

import psycopg

import actors
from tests.cluster.node import die_with_the_test

TABLE = "CREATE TABLE sent (sender text, number int)"
LOCK = "SELECT pg_advisory_xact_lock(hashtext(%s))"

# For a transaction pooler, and for a URL that names a standby too.
OPTIONS = {"prepare_threshold": None, "target_session_attrs": "read-write"}


def send_rest(connection, name, count, seconds):
    client = actors.connect(connection)
    # A commit whose answer was lost may still be under way.
    connection.execute(LOCK, [name])
    [sent] = connection.execute("SELECT count(*) FROM sent WHERE sender = %s", [name]).fetchone()
    while sent < count:
        numbers = range(sent, sent := min(count, sent + random.randint(1, 10)))
        connection.execute(LOCK, [name])
        for number in numbers:
            client.post("counter", [name, number])
            connection.execute("INSERT INTO sent VALUES (%s, %s)", [name, number])
        connection.commit()
        time.sleep(seconds * len(numbers) / count)


def main(url, name, count, seconds):
    threading.Thread(target=die_with_the_test, daemon=True).start()
    while True:
        try:
            with contextlib.closing(psycopg.connect(url, **OPTIONS)) as connection:
                return send_rest(connection, name, int(count), float(seconds))
        except (psycopg.OperationalError, actors.StoreError):
            time.sleep(0.1)


if __name__ == "__main__":
    main(*sys.argv[1:])
