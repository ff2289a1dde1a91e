"""Sending alerts through Apprise. Its URLs hold secrets, so no message here shows a URL."""

import contextlib
import functools
import hashlib
import logging
import re
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from typing import Any

from actors._db.tables import AlertRow
from actors._engine.alerts import AlertKind
from actors._engine.outbox import Marks
from actors._engine.routes import digest
from actors._model.times import moment
from actors._run.secrets import urls_in
from actors._schedules.wording import date_and_time

_TYPES: dict[str, str] = {
    AlertKind.RECOVERED: "success",
    **dict.fromkeys([AlertKind.OVERDUE, AlertKind.RETIRED, AlertKind.PRINTED], "warning"),
}
_BEFORE_OUTPUT = "\n\nThe end of its output:\n\n"
_FOR_MARKUP = 30
"""Characters that Apprise may add around the title."""

_VERBATIM = re.compile(r"(mailto|json|form|xml)s?://", re.IGNORECASE)
"""The targets that show text unchanged. Any other target may be a chat that renders markup."""

_MARKUP = re.compile(r"(?<!\w)@(?=\w)|\](?=[(\[:])|<(?=[!@#]|at>|https?:)")
"""The starts of mentions and links. Apprise escapes them for some chats, but not for all."""

_least_level = ContextVar("least_level", default=0)


def _is_shown(record: logging.LogRecord) -> bool:
    return record.levelno >= _least_level.get()


@contextlib.contextmanager
def _hiding_logs_below(level: int) -> Iterator[None]:
    """Hide the log records in which Apprise and urllib3 would show our URLs.

    The filter follows a context variable, so the application's own use of them still logs.
    """
    for name in ("apprise", "urllib3.connectionpool"):
        logging.getLogger(name).addFilter(_is_shown)
    token = _least_level.set(level)
    try:
        yield
    finally:
        _least_level.reset(token)


class Target:
    """One Apprise URL. `position` is its index in the list that was given for `option`."""

    def __init__(self, url: str, position: int, option: str) -> None:
        try:
            import apprise
        except ImportError as error:
            raise ValueError(
                f"{option} needs Apprise: install trio-actors[alerts] ({error})"
            ) from None
        scheme = re.match(r"[A-Za-z0-9+]{1,20}(?=://)", url)
        self._name = f"URL {position + 1} of {option}" + (f" ({scheme[0]}://...)" if scheme else "")
        self._url, self._position, self._secrets = url, position, (url,)
        with _hiding_logs_below(logging.CRITICAL):
            if not apprise.Apprise().add([url]):
                raise ValueError(f"{self._name} is not one that Apprise can send to")

    def __repr__(self) -> str:
        return self._name

    @functools.cached_property
    def marks(self) -> Marks:
        """What the store knows this target by: a fingerprint of the URL, and its position.

        The fingerprint is short and slow to compute, so the store gives no password away.
        """
        url = self._url.encode(errors="backslashreplace")
        return hashlib.pbkdf2_hmac("sha256", url, b"actors", 20_000, 4).hex(), f"#{self._position}"

    def send(self, alert: AlertRow) -> bool:
        """Send the alert, and return whether the target accepted it. This call blocks."""
        import apprise

        # Apprise's own threads would delay the exit of the process, so they are turned off. Each
        # alert gets a new sender, because one sender gives all its Matrix messages the same
        # transaction id, and the server then drops them as repeats.
        sender: Any = apprise.Apprise(
            asset=apprise.AppriseAsset(async_mode=False, service_timeout=0)
        )
        with _hiding_logs_below(logging.WARNING):
            sender.add([self._url])
            [service] = sender
            # Without truncation, a long message would be refused, and retried for days.
            if "overflow=" not in self._url.lower():
                service.overflow_mode = apprise.OverflowMode.TRUNCATE
            if re.match(r"pagerduty://(?!.*action=)", self._url, re.IGNORECASE):
                service.action, service.dedup = "map", service.dedup or _incident_of(alert)
            title, body = self._as_text(_title_of(alert)), self._as_text(_body_of(alert))
            if alert.output:
                body = _with_output(service, title, body, self._as_text(alert.output))
            kind = _TYPES.get(alert.kind, "failure")
            return bool(sender.notify(body, title, kind, body_format="text"))

    def _as_text(self, text: str) -> str:
        return text if _VERBATIM.match(self._url) else _MARKUP.sub("\\g<0>\u200b", text)


def _title_of(alert: AlertRow) -> str:
    if alert.count == 1:
        return f"{alert.task_id} {alert.kind}"
    one_task = alert.names == f"{alert.task_id}\n"
    subject = alert.task_id if one_task else alert.code or "a task"
    return f"{subject} {alert.kind} ({alert.count:,} times)"


def _body_of(alert: AlertRow) -> str:
    reason = alert.reason or "It has succeeded again."
    body = f"{reason}\n\nAt {date_and_time(moment(alert.raised_at))}, on {alert.node}."
    if alert.names is None:
        return body
    return f"The last time: {body}\n\nAmong the tasks: {', '.join(alert.names.splitlines())}"


def _with_output(service: Any, title: str, body: str, output: str) -> str:
    """Append as much of the end of the output as the service has room for.

    Apprise would cut off the end, which is the part that says the most.
    """
    from apprise.conversion import convert_between

    formats = service.notify_format
    shown_as = formats[0] if isinstance(formats, tuple) else formats
    while output and service.overflow_mode == "truncate":
        text = f"{title}{body}{_BEFORE_OUTPUT}{output}"
        shown = convert_between("text", shown_as, text)  # type: ignore[no-untyped-call]
        if (excess := len(shown) + _FOR_MARKUP - service.body_maxlen) <= 0:
            break
        output = output[max(1, excess // 8) :]  # Escaping can turn one character into several.
    return f"{body}{_BEFORE_OUTPUT}{output}" if output else body


def _incident_of(alert: AlertRow) -> str:
    """Return a PagerDuty key that is the same for a failure and for its recovery.

    The calls of one function share an incident.
    """
    several = alert.is_call or alert.names not in (None, f"{alert.task_id}\n")
    lasting = "" if alert.kind in (AlertKind.RETIRED, AlertKind.PRINTED) else "trouble"
    return f"actors-{digest(f'{lasting} {alert.source if several else alert.task_id}'):x}"


def targets_of(urls: str | Iterable[str], option: str) -> tuple[Target, ...]:
    """Parse an option's URLs. One string may hold several, separated by spaces or commas."""
    listed = (
        [urls] if isinstance(urls, str) else list(urls) if isinstance(urls, Iterable) else [urls]
    )
    if not all(isinstance(each, str) for each in listed):
        raise TypeError(f"{option} must be a list of Apprise URLs, each as text")
    split = (url for text in listed for url in urls_in(text))
    return tuple(Target(url, position, option) for position, url in enumerate(split))
