"""Being process 1 of a container, which inherits every orphan and has to wait for it."""

import os
import signal
import sys
import threading
from typing import NoReturn

_SENT_BY_KERNEL = 0x80


def leave_orphans_to_a_parent() -> None:
    """As process 1, fork, and return only in the child.

    Waiting for any child in the scheduler's own process would take exit codes from those whom
    they belong to. Threads would not survive a fork, so with them it does nothing.
    """
    if sys.platform != "linux" or os.getpid() != 1 or threading.active_count() > 1:
        return
    sys.stdout.flush()
    heard = {signal.SIGCHLD, signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT}
    heard |= {signal.SIGUSR1, signal.SIGUSR2}
    before = signal.pthread_sigmask(signal.SIG_BLOCK, heard)
    if child := os.fork():
        _attend(child, heard)
    signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _attend(child: int, heard: set[signal.Signals]) -> NoReturn:
    while True:
        received = signal.sigwaitinfo(heard)
        if received.si_signo == signal.SIGCHLD:
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == child:
                    code = os.waitstatus_to_exitcode(ended[1])
                    os._exit(code if code >= 0 else 128 - code)
        elif received.si_code != _SENT_BY_KERNEL:  # a terminal's Ctrl+C has reached the child too
            os.kill(child, received.si_signo)
