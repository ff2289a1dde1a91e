"""Ending the threads that trio keeps for reuse, which would outlive a guest by ten seconds."""

import queue
import threading

import trio

TIMEOUT = 1

_lock = threading.Lock()


def end_idle_threads() -> None:
    # trio has no call for this. An idle thread ends when its wait for a job times out, so each
    # is given one last job while that timeout is zero.
    settings = trio.lowlevel.start_thread_soon.__globals__
    idle = sum(thread.name.startswith("Trio thread") for thread in threading.enumerate())
    if not idle or "IDLE_TIMEOUT" not in settings:
        return
    reported, all_reported = queue.SimpleQueue[threading.Thread](), threading.Event()

    def report() -> None:
        reported.put(threading.current_thread())
        all_reported.wait()  # or one thread would take all the jobs

    with _lock:
        usual, settings["IDLE_TIMEOUT"] = settings["IDLE_TIMEOUT"], 0
        try:
            for _ in range(idle):
                trio.lowlevel.start_thread_soon(report, lambda _: None)
            threads = [reported.get() for _ in range(idle)]
            all_reported.set()
            for thread in threads:
                thread.join(TIMEOUT)
        except RuntimeError:  # the interpreter is exiting, and starts no thread
            all_reported.set()
        finally:
            settings["IDLE_TIMEOUT"] = usual
