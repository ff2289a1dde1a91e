"""The bodies of tasks that run in other processes."""

import time


def stamp(number):
    return time.time()


def compute(seconds):
    """Spend so much CPU time, and return when that began and ended."""
    began, until = time.time(), time.process_time() + seconds
    while time.process_time() < until:
        sum(range(1000))
    return [began, time.time()]
