"""DBOS, with an async workflow of no steps on one queue."""

import asyncio
import contextlib
import os

from dbos import DBOS, DBOSClient

from tests.benchmarks import tally

QUEUE = "queue"
CALL = {"queue_name": QUEUE, "workflow_name": "echo"}
CONCURRENCY = 100

POLL = 0.01
"""For the queue and for a result. Its default of a second would be all that is measured."""


@DBOS.workflow(name=CALL["workflow_name"])
async def echo(number):
    return await tally.echo(number)


def configure(url):
    DBOS(
        config={
            "name": "bench",
            "system_database_url": url,
            "application_version": "1",
            "executor_id": str(os.getpid()),  # a limit for each worker needs distinct ones
            "log_level": "WARNING",
        }
    )


def install(url):
    """Make its tables and the queue, and take nothing from that."""
    configure(url)
    DBOS.listen_queues([])
    DBOS.launch()
    DBOS.register_queue(QUEUE, worker_concurrency=CONCURRENCY, polling_interval_sec=POLL)
    DBOS.destroy()


@contextlib.asynccontextmanager
async def working():
    """After `configure`. Launched on a loop, it runs async workflows there."""
    DBOS.launch()
    try:
        yield
    finally:
        await asyncio.to_thread(DBOS.destroy, workflow_completion_timeout_sec=30)


@contextlib.contextmanager
def connected(url):
    client = DBOSClient(system_database_url=url)
    try:
        yield client
    finally:
        client.destroy()
