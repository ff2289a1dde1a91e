"""Sending alerts through Apprise. Its URLs hold secrets, so nothing here shows one."""

import contextlib
import logging
import re
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from typing import Any

from actors._model.rules.outbox import Alert, AlertKind
from actors._run.secrets import urls_in
from actors._schedules.wording import date_and_time

_TYPES = {AlertKind.RECOVERED: "success", AlertKind.OVERDUE: "warning"}


_least_level = ContextVar("least_level", default=0)


def _is_shown(record: logging.LogRecord) -> bool:
    return record.levelno >= _least_level.get()


@contextlib.contextmanager
def _hiding_logs_below(level: int) -> Iterator[None]:
    """Apprise and urllib3 log URLs. The application's own use of them is left alone."""
    for name in ("apprise", "urllib3.connectionpool"):
        logging.getLogger(name).addFilter(_is_shown)
    token = _least_level.set(level)
    try:
        yield
    finally:
        _least_level.reset(token)


class Target:
    def __init__(self, url: str, place: int, option: str) -> None:
        try:
            import apprise
        except ImportError as error:
            raise ValueError(
                f"{option} needs Apprise: install trio-actors[alerts] ({error})"
            ) from None
        scheme = re.match(r"[A-Za-z0-9+]{1,20}(?=://)", url)
        self._name = f"URL {place + 1} of {option}" + (f" ({scheme[0]}://...)" if scheme else "")
        self._secrets = (url,)
        self._apprise: Any = apprise.Apprise()
        with _hiding_logs_below(logging.CRITICAL):
            if not self._apprise.add([url]):
                raise ValueError(f"{self._name} is not one that Apprise can send to")

    def __repr__(self) -> str:
        return self._name

    def send(self, task_id: str, alert: Alert) -> bool:
        """It blocks. Return whether the target has taken it."""
        lines = [
            alert.reason or "It has succeeded again.",
            f"At {date_and_time(alert.at)}, on {alert.node}.",
            *(["The end of its output:", alert.output] if alert.output else []),
        ]
        with _hiding_logs_below(logging.WARNING):
            kind = _TYPES.get(alert.kind, "failure")
            title, body = f"{task_id} {alert.kind}", "\n\n".join(lines)
            return bool(self._apprise.notify(body, title, kind, body_format="text"))


def targets_of(urls: str | Iterable[str], option: str) -> tuple[Target, ...]:
    """Text may have several URLs, apart by spaces or commas."""
    listed = (
        [urls] if isinstance(urls, str) else list(urls) if isinstance(urls, Iterable) else [urls]
    )
    if not all(isinstance(each, str) for each in listed):
        raise TypeError(f"{option} must be a list of Apprise URLs, each as text")
    split = (url for text in listed for url in urls_in(text))
    return tuple(Target(url, place, option) for place, url in enumerate(split))
