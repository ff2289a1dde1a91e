"""A node as a program. Its arguments are the ledger's folder and its options as JSON.

It crashes each actor that a line of its input names, and dies when that input ends.
"""

import json
import logging
import os
import queue
import signal
import sys
import threading
from pathlib import Path

import anyio

import actors
from actors.testing import crash
from tests.cluster.ledger import Ledger
from tests.cluster.soak.workload import CONCURRENCY, NARROW, TO_RETRY

orders = queue.SimpleQueue()


def read_orders():
    while line := os.read(0, 1000):  # sys.stdin would hold its lock when the program ends
        orders.put(line.decode().strip())
    os.kill(os.getpid(), signal.SIGKILL)


async def follow_orders(scheduler):
    await anyio.sleep(0)  # anyio imports its backend at first use
    print("is up", flush=True)
    while True:
        while orders.empty():
            await anyio.sleep(0.05)
        try:
            await crash(scheduler, name := orders.get())
        except (ValueError, actors.StoreError):  # a task that has ended, or cannot be looked up
            print(f"found no actor {name!r}", flush=True)


def without_planned_tracebacks(record):
    """So that any traceback in the log is a finding."""
    message = record.getMessage()
    if "crashed by a test" in message or message.startswith(TO_RETRY):
        record.exc_info = None
    return True


def main(folder, **options):
    threading.Thread(target=read_orders, daemon=True).start()
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.root.handlers[0].addFilter(without_planned_tracebacks)
    actors.run(
        concurrency=CONCURRENCY,
        groups=[NARROW],
        shared={"ledger": Ledger(folder, options["node"])},
        plugins=[follow_orders],
        **options,
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]), **json.loads(sys.argv[2]))
