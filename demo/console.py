"""What the demo prints. click leaves the colours out when the output is not a terminal."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime

import click

from actors import After, Event, EventKind, TaskInfo

COLOURS = {
    EventKind.STARTED: "blue",
    EventKind.SUCCEEDED: "green",
    EventKind.FAILED: "red",
    EventKind.RETRIED: "yellow",
    EventKind.GAVE_UP: "bright_red",
    EventKind.SKIPPED: "magenta",
    EventKind.CANCELLED: "bright_red",
    EventKind.RESTARTED: "cyan",
}
SUMMARY_KINDS = (
    EventKind.SUCCEEDED,
    EventKind.FAILED,
    EventKind.RETRIED,
    EventKind.GAVE_UP,
    EventKind.SKIPPED,
    EventKind.CANCELLED,
)
COLUMN = 11
NOTICEABLE_WAIT = 0.1


class Console:
    def __init__(self, concurrency: int) -> None:
        self._concurrency = concurrency
        self._running: dict[str, datetime] = {}
        self._last_full: datetime | None = None
        self._counts: Counter[tuple[str, EventKind]] = Counter()
        self._stopping = False
        self._followers: dict[str, After] = {}
        self._held: set[str] = set()

    def introduce(self, tasks: Sequence[TaskInfo]) -> None:
        click.secho(f"{len(tasks)} tasks, {self._concurrency} at a time. Ctrl+C stops.", bold=True)
        for task in tasks:
            if isinstance(task.schedule, After):
                self._followers[task.id] = task.schedule
            click.echo(f"  {task.id:{COLUMN}}{task.description}")
            click.secho(f"  {'':{COLUMN}}{task.schedule}, priority {task.priority}", dim=True)
        click.secho(f"\n{'time':12}{'busy':6}{'task':{COLUMN}}event", bold=True)

    def log(self, event: Event) -> None:
        detail = self._detail(event)
        self._track(event)
        self._line(event.at, event.task_id, event.kind, COLOURS.get(event.kind), detail)

    def log_held(self, queued: Sequence[TaskInfo], now: datetime) -> None:
        """Being held back is no event, so this goes by what each task says it is waiting for."""
        for task in queued:
            if task.id not in self._held and (task.waiting_for or "").startswith("the limit"):
                self._held.add(task.id)
                self._line(now, task.id, "held", "yellow", f"waiting for {task.waiting_for}")

    def announce_stop(self, grace: float) -> None:
        self._stopping = True
        running = ", ".join(self._running) or "none"
        self._announce(f"Stopping. Running tasks ({running}) get {grace:g} s; Ctrl+C cancels them.")

    def announce_cancel(self) -> None:
        self._announce("Cancelling what still runs.")

    def summarize(self, tasks: Sequence[TaskInfo]) -> None:
        heads = "".join(f"{kind:>{COLUMN}}" for kind in SUMMARY_KINDS)
        click.secho(f"\n{'Summary':{COLUMN}}{heads}", bold=True)
        for task in tasks:
            counts = "".join(f"{self._counts[task.id, kind]:{COLUMN}}" for kind in SUMMARY_KINDS)
            click.echo(f"{task.id:{COLUMN}}{counts}")

    def _line(self, at: datetime, task_id: str, word: str, colour: str | None, detail: str) -> None:
        time = f"{at.astimezone():%H:%M:%S.%f}"[:10]
        busy = f"{len(self._running)}/{self._concurrency}"
        margin = click.style(f"{time:12}{busy:6}", dim=True)
        kind = click.style(f"{word:{COLUMN}}", fg=colour)
        click.echo(f"{margin}{task_id:{COLUMN}}{kind}{detail}")

    def _announce(self, text: str) -> None:
        click.secho(f"\n{text}", bold=True)  # on a new line, since a terminal has just echoed ^C

    def _track(self, event: Event) -> None:
        self._counts[event.task_id, event.kind] += 1
        if len(self._running) == self._concurrency:
            self._last_full = event.at
        if event.kind is EventKind.STARTED:
            self._running[event.task_id] = event.at
            self._held.discard(event.task_id)
        elif event.kind in (EventKind.SUCCEEDED, EventKind.FAILED, EventKind.CANCELLED):
            self._running.pop(event.task_id, None)

    def _detail(self, event: Event) -> str:
        match event.kind:
            case EventKind.STARTED if event.attempt != 1:
                return f"attempt {event.attempt}"
            case EventKind.STARTED if event.task_id in self._followers:
                return str(self._followers[event.task_id])
            case EventKind.STARTED if waited := self._wait_for_capacity(event):
                return click.style(f"waited {waited:.1f} s for capacity", fg="yellow")
            case EventKind.SUCCEEDED:
                took = (event.at - self._running[event.task_id]).total_seconds()
                return f"in {took:.1f} s" + (", within the grace period" if self._stopping else "")
            case EventKind.FAILED:
                return f"{type(event.error).__name__}: {event.error}"
            case EventKind.RETRIED:
                return f"next attempt in {event.delay:.1f} s"
            case EventKind.GAVE_UP:
                return f"after {event.attempt} attempts"
            case EventKind.SKIPPED:
                return "overlap: the last one has not ended"
            case EventKind.RESTARTED:
                return "its supervisor made a new instance"
        return ""

    def _wait_for_capacity(self, start: Event) -> float | None:
        """How long after its due time every place was still taken, if long enough to mention."""
        if self._last_full is None or start.scheduled_for is None:
            return None
        waited = (self._last_full - start.scheduled_for).total_seconds()
        return waited if waited >= NOTICEABLE_WAIT else None
