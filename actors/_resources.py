"""Facts from the operating system: usable cores, a process's memory, and its exit status."""

import contextlib
import math
import os
import signal
from pathlib import Path


def usable_cores() -> int:
    """Count the cores that this process may use, within its affinity and its cgroup's quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    with contextlib.suppress(OSError, ValueError):  # A container's quota is "max" if it has none.
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
        return min(cores or 1, math.ceil(quota / period))
    return cores or 1


def resident_bytes(pid: int) -> int:
    """Return a process's resident memory, or 0 if it has ended."""
    import psutil  # Only a limit on memory needs it.

    try:
        return psutil.Process(pid).memory_info().rss
    except psutil.NoSuchProcess:
        return 0


def describe_exit(status: int) -> str:
    if status >= 0:
        return f"exit status {status}"
    with contextlib.suppress(ValueError):
        return f"killed by {signal.Signals(-status).name}"
    return f"killed by signal {-status}"
