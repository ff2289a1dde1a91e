"""The rules for raising alerts: whenever work that should happen does not, somebody is told.

A task raises each kind of trouble once, and then a daily reminder, until it succeeds again.
`outbox` takes the alerts from there.
"""

from enum import StrEnum

from actors._db.tables import AlertRow, JobRow, Stage, TaskRow
from actors._engine.holds import Hold
from actors._engine.routes import digest
from actors._engine.settling import DAY, FINISHED, deadline
from actors._engine.transaction import Change, TaskChange, Transaction, next_serial
from actors._model.times import SECOND, moment, span
from actors._schedules.wording import date_and_time, length
from actors._tasks.options import Options

MAX_OUTPUT_LENGTH = 2000
MIN_RECHECK = 60 * SECOND
OVERRUN = 5
"""Seconds past its timeout that a run has to end."""

TIMES_LISTED = 10


class AlertKind(StrEnum):
    """Each value completes a sentence that begins with a task's id."""

    GAVE_UP = "gave up"
    SUSPENDED = "is suspended"
    OVERDUE = "is overdue"
    MISSED = "missed a run"
    HANGS = "is still running"
    STARVED = "cannot start"

    REMINDER = "still needs attention"
    RECOVERED = "has recovered"
    RETIRED = "is retired"
    PRINTED = "printed output"
    MISTAKE = "has a mistake"
    FAILING = "is failing"


FLAGS = {kind: 1 << at for at, kind in enumerate(list(AlertKind)[:6])}
"""The bit in `TaskRow.alerted` for each kind of alert that stays raised until a success."""


def raise_alert(
    tx: Transaction, task: TaskRow, kind: AlertKind, reason: str, output: str | None = None
) -> None:
    flag = FLAGS.get(kind, 0)
    if not tx.node.sends_alerts or task.alerted & flag:
        return
    task.alerted |= flag
    code = tx.definition(task).code
    source = str(code.target) if code.is_command else code.name
    error = reason.partition(":")[0] if kind is AlertKind.GAVE_UP else ""
    alert = AlertRow(task.id, next_serial(), kind.value, tx.now, tx.node.name, reason)
    alert.output, alert.code = output and output[-MAX_OUTPUT_LENGTH:], code.short_name
    alert.source, alert.topic = digest(source), digest(f"{kind} {source} {error}")
    alert.is_call = task.one_shot and task.app is None
    tx.alerts.append(alert)


def recover(tx: Transaction, task: TaskRow, job: JobRow) -> None:
    reason = f"It has succeeded again.{_describe_given_up(tx, task, job.scheduled_for)}"
    raise_alert(tx, task, AlertKind.RECOVERED, reason)
    task.alerted, task.remind_at = 0, None


def _describe_given_up(tx: Transaction, task: TaskRow, repaired: int = 0) -> str:
    """Return a sentence that lists the jobs given up since the task last succeeded."""
    if task.one_shot or task.failing_since is None:
        return ""
    where = f"task_id = ? AND stage = {Stage.FAILED} AND due_at >= ? AND scheduled_for <> ?"
    source, values = f"FROM actors_jobs WHERE {where}", (task.id, task.failing_since, repaired)
    [(count,)] = tx.session.fetch(f"SELECT count(*) {source}", *values)
    times = tx.session.fetch(
        f"SELECT scheduled_for {source} ORDER BY 1 LIMIT {TIMES_LISTED}", *values
    )
    listed = "; ".join(date_and_time(moment(due)) for (due,) in times)
    more = f"; and {count - len(times):,} more" if count > len(times) else ""
    return f" These times are still undone: {listed}{more}." if count else ""


class Alarm(TaskChange, frozen=True):
    """Raise an alert that the monitor has found. No rule sees it, since nothing has happened."""

    kind: AlertKind
    reason: str
    # The job's `added` and `number`. If it has ended, no alert is raised.
    job: tuple[int, int] | None = None

    def apply(self, tx: Transaction) -> None:
        if (task := tx.task(self.task_id)) and (self.job is None or tx.job(task, *self.job)):
            raise_alert(tx, task, self.kind, self.reason)


class ReportMistakes(Change, frozen=True):
    """Raise an alert for the mistakes in a service's files. Empty text means all are mended."""

    app: str
    text: str

    def apply(self, tx: Transaction) -> None:
        tx.begin()
        kind = AlertKind.MISTAKE if self.text else AlertKind.RECOVERED
        subject, reason = f"the app {self.app}", self.text or "Its files have no mistake any more."
        alert = AlertRow(subject, next_serial(), kind.value, tx.now, tx.node.name, reason)
        alert.source, alert.topic = digest(subject), digest(f"{kind} {subject}")
        tx.alerts.append(alert)


# Overdue tasks and reminders


def is_overdue(task: TaskRow, options: Options, now: int, *, group_paused: bool) -> bool:
    succeeded = task.phase in FINISHED and task.last_outcome == "succeeded"
    return now > deadline(task, options) and not (succeeded or group_paused or _is_stopped(task))


def _is_stopped(task: TaskRow) -> bool:
    """Whether somebody has stopped the task on purpose."""
    return bool(task.holds & ~Hold.SUSPENDED)


def check(tx: Transaction, task: TaskRow, status: str) -> None:
    """Send a reminder or an overdue alert if one is due, and set the next `check_at`.

    Any node does this, so that a task whose code no node has is checked too.
    """
    options, group_paused = tx.definition(task).options, tx.pause_of(task.task_group) is not None
    since = f"since {date_and_time(moment(task.last_success))}" if task.last_success else "yet"
    if task.remind_at is not None and task.remind_at <= tx.now:
        task.remind_at = tx.now + DAY
        if not (group_paused or _is_stopped(task)):
            trouble = " and ".join(kind for kind, flag in FLAGS.items() if task.alerted & flag)
            reason = f"It {trouble}, and has not succeeded {since}.{_describe_given_up(tx, task)}"
            raise_alert(tx, task, AlertKind.REMINDER, reason)
    if options.overdue_after is None:
        task.check_at = task.watched_since = None
        return
    if is_overdue(task, options, tx.now, group_paused=group_paused):
        why = f"It should succeed within {length(options.overdue_after)}, and has not {since}."
        raise_alert(tx, task, AlertKind.OVERDUE, f"{why} It is {status}.")
    task.check_at, longest = deadline(task, options) + 1, span(options.overdue_after)
    # Check again, since the task may be resumed, or succeed and be overdue anew.
    if task.check_at <= tx.now:
        alerted = task.alerted & FLAGS[AlertKind.OVERDUE]
        task.check_at = tx.now + (
            longest if alerted else min(longest, max(longest // 10, MIN_RECHECK))
        )
