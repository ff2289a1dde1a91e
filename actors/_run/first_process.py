"""Acting as init in a container, where process 1 inherits all orphans and must reap them."""

import os
import signal
import sys
import threading
from typing import NoReturn

_SENT_BY_KERNEL = 0x80
"""Linux's `SI_KERNEL`, the `si_code` of a signal from a terminal."""


def leave_orphans_to_a_parent() -> None:
    """If this is process 1, fork, and return only in the child. The parent reaps orphans.

    Reaping in the scheduler's own process would steal exit codes from the code that waits for them.
    This does nothing once there are other threads, since they would not survive the fork.
    """
    if sys.platform != "linux" or os.getpid() != 1 or threading.active_count() > 1:
        return
    sys.stdout.flush()
    heard = {signal.SIGCHLD, signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT}
    heard |= {signal.SIGUSR1, signal.SIGUSR2}
    before = signal.pthread_sigmask(signal.SIG_BLOCK, heard)
    if child := os.fork():
        _reap_and_forward_signals(child, heard)
    signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _reap_and_forward_signals(child: int, heard: set[signal.Signals]) -> NoReturn:
    while True:
        received = signal.sigwaitinfo(heard)
        if received.si_signo == signal.SIGCHLD:
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == child:
                    code = os.waitstatus_to_exitcode(ended[1])
                    os._exit(code if code >= 0 else 128 - code)
        # A terminal's Ctrl+C reaches the child by itself.
        elif received.si_code != _SENT_BY_KERNEL:
            os.kill(child, received.si_signo)
