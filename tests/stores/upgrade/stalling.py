"""Begins to upgrade a store, and stalls when some of the tasks have been converted."""

import sys

from actors._db.urls import database_at
from actors._upgrade import old_tables, upgrading


def stall(done, total):
    if done > int(sys.argv[2]):
        print("stalled", flush=True)
        sys.stdin.readline()


if __name__ == "__main__":
    old_tables.PAGE = 7
    upgrading.upgrade(database_at(sys.argv[1], create=False), stall)
