"""Notices to systemd, for a unit with `Type=notify` and `WatchdogSec=`."""

import logging
import os
import socket

from actors._service.text import one_line

logger = logging.getLogger("actors.service")


class Systemd:
    """Sends notices if systemd has started this process, and otherwise does nothing."""

    def __init__(self) -> None:
        # The variables are removed, or a task's command could send notices in the service's name.
        self._address = os.environ.pop("NOTIFY_SOCKET", "")
        microseconds = os.environ.pop("WATCHDOG_USEC", "")
        for_us = os.environ.pop("WATCHDOG_PID", str(os.getpid())) == str(os.getpid())
        self.watchdog_timeout = (
            int(microseconds) / 1e6 if self._address and for_us and microseconds.isdecimal() else 0
        )

    def notify(self, *notices: str) -> None:
        if not self._address:
            return
        address = "\0" + self._address[1:] if self._address.startswith("@") else self._address
        try:
            with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
                sender.setblocking(False)
                sender.sendto("\n".join(map(one_line, notices)).encode(), address)
        except OSError as error:
            logger.warning("cannot notify systemd: %s", error)
