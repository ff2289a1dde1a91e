"""Celery on Redis, with its results kept. The variable BROKER has the server's URL."""

import os

from celery import Celery

from tests.benchmarks import computing

app = Celery(broker=os.environ["BROKER"], backend=os.environ["BROKER"])
stamp = app.task(computing.stamp)
