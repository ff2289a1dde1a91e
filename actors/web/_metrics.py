"""Metrics for Prometheus. Most are labelled by group, since task ids are unbounded in number."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, timedelta

from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from actors import (
    Event,
    EventKind,
    Load,
    Outcome,
    QueueInfo,
    Scheduler,
    Stats,
    Status,
    TaskInfo,
    TreeNode,
)

BUCKETS = (0.001, 0.005, 0.025, 0.1, 0.25, 1, 2.5, 10, 30, 60, 300, 900, 3600, 14400)
ENDINGS = frozenset(EventKind(outcome.value) for outcome in Outcome)
OTHER_EVENTS = frozenset(EventKind) - ENDINGS - {EventKind.STARTED, EventKind.RESTARTED}
MAX_TRACKED_RUNS = 100_000

MAX_LABELLED_TASKS = 1000
"""How many declared tasks get series of their own. They are taken in the order of their ids."""


class Metrics:
    def __init__(self) -> None:
        self._registry = registry = CollectorRegistry()
        self._groups: set[str] = set()
        self._starts: dict[tuple[str, datetime | None, int | None], datetime] = {}

        def counter(name: str, documentation: str, *labels: str) -> Counter:
            return Counter(name, documentation, labels, "actors", registry=registry)

        def histogram(name: str, documentation: str) -> Histogram:
            return Histogram(
                name, documentation, ["group"], "actors", registry=registry, buckets=BUCKETS
            )

        self._runs = counter("runs", "Attempts that have ended.", "group", "outcome")
        self._restarts = counter("restarts", "Task instances that were replaced.", "group")
        self._others = counter("events", "Retries, skips and other events.", "group", "kind")
        self._durations = histogram("run_duration_seconds", "How long attempts took.")
        self._lateness = histogram("run_lateness_seconds", "From due time to first attempt.")

    def expect(self, group: str) -> None:
        """Start a group's series at 0, or `increase()` would miss its first failure."""
        self._groups.add(group)
        for outcome in Outcome:
            self._runs.labels(group, outcome.value)
        for kind in OTHER_EVENTS:
            self._others.labels(group, kind.value)
        for metric in (self._restarts, self._durations, self._lateness):
            metric.labels(group)

    def count(self, event: Event) -> None:
        group, run = event.group, (event.task_id, event.scheduled_for, event.attempt)
        if group not in self._groups:
            self.expect(group)
        if event.kind is EventKind.STARTED:
            # So many starts pile up only if the events that ended those runs were dropped.
            if len(self._starts) >= MAX_TRACKED_RUNS:
                self._starts.clear()
            self._starts[run] = event.at
            if event.attempt == 1 and event.scheduled_for is not None:
                self._lateness.labels(group).observe(_between(event.scheduled_for, event.at))
        elif event.kind in ENDINGS:
            self._runs.labels(group, event.kind.value).inc()
            if (start := self._starts.pop(run, None)) is not None:
                self._durations.labels(group).observe(_between(start, event.at))
        elif event.kind is EventKind.RESTARTED:
            self._restarts.labels(group).inc()
        else:
            self._others.labels(group, event.kind.value).inc()

    async def render(
        self, scheduler: Scheduler | None, load: Load | None, of_store: Iterable[Metric]
    ) -> bytes:
        """Return the text for `/metrics`. Without a scheduler it has only the store's metrics."""
        counted = await self.of_nodes(scheduler, load) if scheduler and load else ()
        return generate_latest(_FixedCollector([*counted, *of_store]))

    async def of_nodes(self, scheduler: Scheduler, load: Load) -> Iterable[Metric]:
        """Return the nodes' metrics. A service overrides this to add up those of its workers."""
        return self.of_this_node(scheduler, load)

    def of_this_node(self, scheduler: Scheduler, load: Load) -> list[Metric]:
        counted = [*self._registry.collect(), *_of_node(load, scheduler.tree(limit=0))]
        # The `_created` samples are dropped by hand, because the library's switch for them is
        # global, and would affect the host application's metrics too.
        for metric in counted:
            metric.samples = [each for each in metric.samples if not each.name.endswith("_created")]
        return counted


class _FixedCollector(Collector):
    def __init__(self, metrics: Iterable[Metric]) -> None:
        self._metrics = metrics

    def collect(self) -> Iterable[Metric]:
        return self._metrics


def _of_node(load: Load, tree: TreeNode) -> Iterator[Metric]:
    yield GaugeMetricFamily("actors_tokens", "This node's concurrency.", load.concurrency)
    yield GaugeMetricFamily("actors_tokens_in_use", "Runs under way here.", load.in_use)
    yield GaugeMetricFamily("actors_queue_length", "Due tasks that wait here.", load.waiting)
    restarts = CounterMetricFamily(
        "actors_system_restarts", "Restarts of the scheduler's own actors.", labels=["actor"]
    )
    for actor in tree.children:
        restarts.add_metric([actor.name], actor.restarts)
    yield restarts


def of_queues(queues: Sequence[QueueInfo]) -> Iterator[Metric]:
    jobs = GaugeMetricFamily("actors_queued_jobs", "Jobs that could start.", labels=["group"])
    ages = GaugeMetricFamily(
        "actors_queue_age_seconds", "How long the oldest of them has waited.", labels=["group"]
    )
    # There is always at least one series, since alerting rules fire when this metric is absent.
    for queue in queues or [QueueInfo("default", 0, timedelta())]:
        jobs.add_metric([queue.group], queue.jobs)
        ages.add_metric([queue.group], queue.age.total_seconds())
    yield from (jobs, ages)


def of_statuses(stats: Stats) -> Iterator[Metric]:
    tasks = GaugeMetricFamily("actors_tasks", "Tasks in the store.", labels=["status"])
    for status, count in stats.tasks.items():
        tasks.add_metric([status.value], count)
    yield tasks


def of_tasks(declared: Iterable[TaskInfo]) -> Iterator[Metric]:
    successes = GaugeMetricFamily(
        "actors_task_last_success_timestamp_seconds",
        "When a declared task last succeeded; 0 if it never has.",
        labels=["task"],
    )
    overdue = GaugeMetricFamily(
        "actors_task_overdue", "1 while a declared task is past its overdue_after.", labels=["task"]
    )
    for task in declared:
        if task.status is not Status.RETIRED:
            timestamp = task.last_success.timestamp() if task.last_success else 0
            successes.add_metric([task.id], timestamp)
            overdue.add_metric([task.id], task.overdue)
    yield from (successes, overdue)


def _between(start: datetime, end: datetime) -> float:
    return max((end - start).total_seconds(), 0)
