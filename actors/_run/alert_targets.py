"""Sending alerts through Apprise. Its URLs hold secrets, so nothing here shows one."""

import contextlib
import inspect
import logging
import re
import sys
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from typing import Any

from actors._db.tables import AlertRow
from actors._engine.alerts import AlertKind
from actors._model.times import moment
from actors._run.secrets import urls_in
from actors._schedules.wording import date_and_time

_TYPES: dict[str, str] = {AlertKind.RECOVERED: "success", AlertKind.OVERDUE: "warning"}
_BEFORE_OUTPUT = "\n\nThe end of its output:\n\n"
_FOR_MARKUP = 30
"""Characters that Apprise may add around the title."""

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
        self._apprise: Any = apprise.Apprise(asset=_in_calling_thread(apprise.AppriseAsset))
        with _hiding_logs_below(logging.CRITICAL):
            if not self._apprise.add([url]):
                raise ValueError(f"{self._name} is not one that Apprise can send to")
        if "overflow=" not in url.lower():  # or a message that is too long is refused, for days
            for service in self._apprise:
                service.overflow_mode = apprise.OverflowMode.TRUNCATE

    def __repr__(self) -> str:
        return self._name

    def send(self, alert: AlertRow) -> bool:
        """It blocks. Return whether the target has taken it."""
        title = f"{alert.task_id} {alert.kind}"
        reason = alert.reason or "It has succeeded again."
        body = f"{reason}\n\nAt {date_and_time(moment(alert.raised_at))}, on {alert.node}."
        # Apprise would cut off the end of the output, which says the most.
        room = self._longest_message() - len(title + body + _BEFORE_OUTPUT) - _FOR_MARKUP
        if alert.output and room > 0:
            body += _BEFORE_OUTPUT + alert.output[-room:]
        with _hiding_logs_below(logging.WARNING):
            kind = _TYPES.get(alert.kind, "failure")
            return bool(self._apprise.notify(body, title, kind, body_format="text"))

    def _longest_message(self) -> int:
        limits = (each.body_maxlen for each in self._apprise if each.overflow_mode == "truncate")
        return min(limits, default=sys.maxsize)


def _in_calling_thread(asset_class: Any) -> Any:
    """Apprise's own threads would hold up the exit, and take no work after the main one ends."""
    has_timeout = "service_timeout" in inspect.signature(asset_class).parameters  # since 2.0
    return asset_class(async_mode=False, **({"service_timeout": 0} if has_timeout else {}))


def targets_of(urls: str | Iterable[str], option: str) -> tuple[Target, ...]:
    """Text may have several URLs, apart by spaces or commas."""
    listed = (
        [urls] if isinstance(urls, str) else list(urls) if isinstance(urls, Iterable) else [urls]
    )
    if not all(isinstance(each, str) for each in listed):
        raise TypeError(f"{option} must be a list of Apprise URLs, each as text")
    split = (url for text in listed for url in urls_in(text))
    return tuple(Target(url, place, option) for place, url in enumerate(split))
