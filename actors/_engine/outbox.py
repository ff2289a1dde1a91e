"""Alerts that wait to be sent: merging those that are alike, and tracking which target has each.

Rules only insert alerts, so results never wait for each other here. One node at a time is the
*sender*, and makes all other changes.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import astuple

from actors._db.session import Lock, Session
from actors._db.tables import ALERTS, SENDER, AlertRow, AlertStage, SenderRow
from actors._engine.alerts import AlertKind
from actors._engine.routes import digest
from actors._engine.settling import DAY
from actors._model.times import NEVER, SECOND

MINUTE = 60 * SECOND

PAUSES = (0, 0, 0, MINUTE, 10 * MINUTE, 60 * MINUTE, 360 * MINUTE)
"""How long an alert waits after the last one of its topic.

The index is how many alerts of that topic were sent within a day.
"""

PER_MINUTE = 10
"""Past this many alerts of one kind, those of all topics are gathered into one."""

LEASE = 30 * SECOND
"""If the sender dies, another node takes over after this long."""

GIVE_UP_AFTER = 3 * DAY
MAX_NAMES_LENGTH = 4000
STEP = 1000
BATCH = 20

Marks = tuple[str, str]
"""A target's two ids in `sent_to`: its fingerprint, and its position as format 2 stored it."""


class Request(NamedTuple):
    """What a node's alerts actor reports to `dispatch`."""

    node: str
    targets: Sequence[Marks]
    idle: Collection[Marks]  # The targets that can be sent to now.
    is_sending: bool
    deliveries: Sequence[tuple[AlertRow, Marks]]
    is_stopping: bool  # The node is stopping, so held alerts are released at once.


class _Dispatched(NamedTuple):
    batches: Mapping[Marks, list[AlertRow]]
    again_at: int


def dispatch(session: Session, request: Request, clock: Callable[[], int]) -> _Dispatched:
    """Record deliveries and, if this node may be the sender, return what to send to each target."""
    session.begin()
    if not (senders := session.select(SENDER, "TRUE", lock=Lock.WAIT)):
        session.insert(SENDER, senders := [SenderRow(0, "", 0)])
    now = clock()  # The clock is read after the lock, which may have taken a while.
    _note_deliveries(session, request)
    if senders[0].node != request.node and now < senders[0].until <= now + 2 * LEASE:
        return _Dispatched({}, now + LEASE // 6)
    for stage, age in ((AlertStage.RELEASED, GIVE_UP_AFTER), (AlertStage.SENT, DAY)):
        session.delete_where(ALERTS, f"stage = {stage} AND release_at < ?", now - age)
    again_at = _Gathering(session, now).run(is_stopping=request.is_stopping)
    batches = {marks: rows for marks in request.idle if (rows := _unsent(session, marks))}
    sends = bool(batches or request.is_sending)
    session.update(SENDER, ["node", "until"], [(0, request.node, now + LEASE if sends else 0)])
    return _Dispatched(batches, min(again_at, now + LEASE // 6) if sends else again_at)


def has_unsent(session: Session) -> bool:
    sql = f"SELECT 1 FROM actors_alerts WHERE stage < {AlertStage.SENT} LIMIT 1"
    return bool(session.fetch(sql))


def _unsent(session: Session, marks: Marks) -> list[AlertRow]:
    where = f"stage = {AlertStage.RELEASED} AND sent_to NOT LIKE ? AND sent_to NOT LIKE ?"
    patterns = (f"% {mark} %" for mark in marks)
    return session.select(
        ALERTS, where, *patterns, order="release_at, raised_at, number", limit=BATCH
    )


def _note_deliveries(session: Session, request: Request) -> None:
    keys = {ALERTS.key_of(alert) for alert, _ in request.deliveries}
    rows = {ALERTS.key_of(row): row for row in session.get(ALERTS, keys)}
    for alert, marks in request.deliveries:
        if row := rows.get(ALERTS.key_of(alert)):
            row.sent_to += f"{marks[0]} "
            if not any(map(set(row.sent_to.split()).isdisjoint, request.targets)):
                row.stage = AlertStage.SENT
    changes = [(*key, row.sent_to, row.stage) for key, row in rows.items()]
    session.update(ALERTS, ["sent_to", "stage"], changes)


class _Gathering:
    """Releases each new alert, or merges it into the held alert of its topic."""

    def __init__(self, session: Session, now: int) -> None:
        self._session = session
        self._now = now
        self._new = self._select(f"stage = {AlertStage.NEW}", limit=STEP)
        self._held = self._select(f"stage = {AlertStage.HELD}")
        self._changed: dict[int, AlertRow] = {}
        self._merged: list[AlertRow] = []
        # Recent alerts that can delay the new ones, oldest first.
        self._released: list[AlertRow] = []
        if sources := list({alert.source for alert in self._new}):
            where = f"stage >= {AlertStage.RELEASED} AND (source IN ? OR release_at > ?)"
            self._released = self._select(where, sources, now - MINUTE)

    def _select(self, where: str, *values: object, limit: int | None = None) -> list[AlertRow]:
        return self._session.select(ALERTS, where, *values, order="raised_at, number", limit=limit)

    def run(self, *, is_stopping: bool) -> int:
        """Process the new and the held alerts. Return the time at which to do so again."""
        has_more = len(self._new) == STEP
        for alert in self._new:
            self._admit(alert)
        for alert in [] if has_more else list(self._held):
            if is_stopping or alert.release_at <= self._now:
                self._release(alert)
        self._session.delete(ALERTS, list(map(ALERTS.key_of, self._merged)))
        columns = list(ALERTS.columns)[len(ALERTS.key) :]
        self._session.update(ALERTS, columns, list(map(astuple, self._changed.values())))
        return self._now if has_more else min((a.release_at for a in self._held), default=NEVER)

    def _admit(self, alert: AlertRow) -> None:
        if alert.kind == AlertKind.MISTAKE and self._repeats_last(alert):
            self._merged.append(alert)  # Each node, and each start, finds the same mistakes.
            return
        release_at = self._release_time(alert.topic)
        if release_at <= self._now and self._is_flooding(alert.kind):
            alert.topic, release_at = digest(alert.kind), self._now + MINUTE
        if held := next((each for each in self._held if each.topic == alert.topic), None):
            _merge(held, alert)
            self._changed[id(held)] = held
            self._merged.append(alert)
        else:
            alert.stage, alert.release_at = AlertStage.HELD, release_at
            self._changed[id(alert)] = alert
            self._held.append(alert)
            if release_at <= self._now:
                self._release(alert)

    def _repeats_last(self, alert: AlertRow) -> bool:
        earlier = [each for each in (*self._released, *self._held) if each.source == alert.source]
        return bool(earlier) and max(earlier, key=_raised).reason == alert.reason

    def _release_time(self, topic: int) -> int:
        times = [each.release_at for each in self._released if each.topic == topic]
        return max(times, default=0) + PAUSES[min(len(times), len(PAUSES) - 1)]

    def _is_flooding(self, kind: str) -> bool:
        since = self._now - MINUTE
        return sum(a.kind == kind and a.release_at > since for a in self._released) >= PER_MINUTE

    def _release(self, alert: AlertRow) -> None:
        """Release all held alerts of this code together, so no recovery overtakes its failure."""
        for each in [held for held in self._held if held.source == alert.source]:
            each.stage, each.release_at = AlertStage.RELEASED, self._now
            self._changed[id(each)] = each
            self._held.remove(each)
            self._released.append(each)


def _raised(alert: AlertRow) -> tuple[int, int]:
    return alert.raised_at, alert.number


def _merge(held: AlertRow, alert: AlertRow) -> None:
    """Merge `alert` into `held`, which then counts both, names both tasks, and has the newer
    details.
    """
    names = held.names or f"{held.task_id}\n"
    if len(names) < MAX_NAMES_LENGTH and f"\n{alert.task_id}\n" not in f"\n{names}":
        names += f"{alert.task_id}\n"
    held.names, held.count = names, held.count + 1
    held.raised_at, held.node = alert.raised_at, alert.node
    held.reason, held.output = alert.reason, alert.output
    if held.source != alert.source:
        held.code = ""
