"""The service's parent process, which starts, replaces and stops workers, and imports no task."""

import contextlib
import logging
import os
import signal
import socket
import sys
from collections import Counter
from collections.abc import AsyncIterator, Collection, Mapping
from datetime import datetime
from pathlib import Path
from typing import Any

import trio

from actors._loops.channel import Channel
from actors._loops.signals import receiving
from actors._own_token import handed_over
from actors._resources import describe_exit, resident_bytes
from actors._service import handover, logs
from actors._service.handover import CHANNEL_VARIABLE, Loaded, Orders, Samples, Series, Usage, Web
from actors._service.problems import Problem
from actors._service.systemd import Systemd

CRASH_WINDOW = 5
"""A worker that dies within this many seconds of its start has crashed early."""

MAX_EARLY_CRASHES = 5
"""The service gives up when the workers in one slot have crashed early this often in a row."""

FIRST_BACKOFF = 0.25
"""Seconds before a restart after the first early crash. Each further crash doubles the wait."""

PAUSE_TIMEOUT = 5
"""Seconds to wait for a worker to stop claiming. A worker whose loop is blocked claims nothing."""

KILL_AFTER = 7
"""Seconds that a worker gets to clean up its runs and exit, once it is told to stop at once."""

METRICS_TIMEOUT = 1
"""Seconds to wait for the workers' metrics. After that, their last reports are used."""

MEMORY_POLL = 1
"""Seconds between checks of the workers' memory."""

REPLACE_RETRY = 60
"""Seconds before another try at replacing a worker that has outgrown `--max-memory`."""

logger = logging.getLogger("actors.service")


class Worker:
    """A node's process, as the parent sees it."""

    def __init__(self, slot: int, process: trio.Process, channel: Channel) -> None:
        self.slot = slot
        self.process = process
        self.channel = channel
        self.outbox, self.unsent = trio.open_memory_channel[tuple[object, ...]](float("inf"))
        # Each of these is also set when the process ends.
        self.ready, self.active, self.paused = trio.Event(), trio.Event(), trio.Event()
        self.reported = trio.Event()
        self.started_at = self.check_memory_from = trio.current_time()
        self.usage = Usage()
        self.samples: Samples = {}
        self.version: object = None  # Equal in workers that have loaded the same Python files.
        self.failure = ""  # The error that ended the worker.
        self.refusal: list[Problem] = []  # The problems that keep the worker from taking over.
        self.kill_scope = trio.CancelScope()  # The process is killed at this scope's deadline.
        self.has_reported_health = self.is_too_big = False

    @property
    def has_ended(self) -> bool:
        return self.process.returncode is not None

    def send(self, *message: object) -> None:
        self.outbox.send_nowait(message)

    def stop(self, *, at_once: bool = False) -> None:
        """Ask the worker to stop, or kill it if it is not ready, since an import may hang."""
        if self.ready.is_set():
            self.send("stop", at_once)
        else:
            self.process.kill()
        if at_once:
            deadline = trio.current_time() + KILL_AFTER
            self.kill_scope.deadline = min(self.kill_scope.deadline, deadline)


class Parent:
    """Keeps one worker in each slot. If `processes` is `None`, a dead worker ends the service."""

    def __init__(self, processes: int | None, max_memory: int | None, systemd: Systemd) -> None:
        self._slots = processes or 1
        self._restarts = processes is not None
        self._max_memory = max_memory
        self._systemd = systemd
        self._orders = Orders(slots=self._slots, heartbeat=self._systemd.watchdog_timeout / 4)
        self._listeners: list[int] = []
        self._workers: list[Worker] = []
        # The worker in charge of each slot. The other workers are starting, or have been replaced.
        self._current: dict[int, Worker] = {}
        self._outdated: set[int] = set()  # The slots whose workers are to be replaced.
        self._early_crashes = Counter[int]()
        self._past_counts = Counter[Series]()  # The counts of the workers that have ended.
        self._wakeup, self._managing = trio.CancelScope(), trio.CancelScope()
        self._exits = contextlib.ExitStack()
        self._has_started = False
        self._status = 0

    async def run(self) -> int:
        """Run the service until it stops, and return its exit status."""
        handled = signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2
        with self._exits, receiving(*handled) as signals:
            async with trio.open_nursery() as self._background:
                self._background.start_soon(self._handle_signals, signals)
                if self._max_memory is not None:
                    self._background.start_soon(self._watch_memory, self._max_memory)
                async with trio.open_nursery() as self._monitors:
                    with self._managing:
                        await self._manage()
                    for worker in self._workers:
                        worker.stop()
                self._background.cancel_scope.cancel()
        if self._has_started:
            logger.info("stopped")
        return self._status

    def _stop(self, status: int = 0) -> None:
        self._status = self._status or status
        self._systemd.notify("STOPPING=1")
        self._managing.cancel()

    async def _handle_signals(self, signals: AsyncIterator[int]) -> None:
        async for number in signals:
            if number in (signal.SIGUSR1, signal.SIGUSR2):
                for worker in self._current.values():
                    worker.process.send_signal(number)
                continue
            again = self._managing.cancel_called
            action = "cancelling what still runs" if again else "stopping"
            logger.info("%s: %s", signal.Signals(number).name, action)
            self._stop()
            for worker in self._workers if again else ():
                worker.stop(at_once=True)

    # Starting and replacing

    async def _manage(self) -> None:
        """Fill the vacant slots and replace outdated workers, until the service stops."""
        while True:
            self._wakeup = trio.CancelScope()
            if vacant := [slot for slot in range(self._slots) if slot not in self._current]:
                deaths = max(self._early_crashes[slot] for slot in vacant)
                await trio.sleep(deaths and FIRST_BACKOFF * 2 ** (deaths - 1))
                # The first worker starts alone, so that a mistake in the options is shown once.
                await self._start(vacant[:1] if self._orders.is_first else vacant)
            elif not self._has_started:
                self._has_started = True
                self._systemd.notify("READY=1")
            elif self._outdated:
                await self._replace(sorted(self._outdated))
            else:
                with self._wakeup:
                    await trio.sleep_forever()

    async def _start(self, slots: list[int]) -> None:
        new = []
        for slot in slots:
            new.append(self._current.setdefault(slot, await self._spawn(slot, replaces=False)))
        await self._activate(new, None)
        self._align_versions(new)

    def _align_versions(self, new: list[Worker]) -> None:
        """Replace all workers if the new ones have loaded other code than the rest.

        That happens when a worker is restarted alone after the files have changed on disk.
        """
        versions = [each.version for each in self._current.values()]
        differ = len(new) < self._slots and any(each != versions[0] for each in versions)
        self._orders = self._orders._replace(is_forced=differ)
        if differ:
            self._mark_outdated(range(self._slots))

    async def _replace(self, slots: list[int]) -> None:
        """Start new workers for these slots, and hand over to them if they all load.

        The old workers keep running until then, and resume if a new one fails during the handover.
        """
        self._outdated = set()
        new = [await self._spawn(slot, replaces=True) for slot in slots]
        # Another change of the files cancels this wait, since the new workers are then out of date.
        with self._wakeup:
            for worker in new:
                await worker.ready.wait()
        if self._wakeup.cancelled_caught:
            self._outdated.update(slots)
        elif not any(worker.has_ended for worker in new) and await self._hand_over(new):
            if 0 not in slots:
                self._report([])
            self._align_versions(new)
            return
        elif not (ended := next((each for each in new if each.has_ended), None)):
            self._report_new_worker(f"has not started its plug-ins in {handover.SLOW_START} s")
        elif all(problem.pending for problem in ended.refusal):
            cause = ended.failure or describe_exit(ended.process.returncode or 0)
            self._report_new_worker("has ended", f": {cause}")
        for worker in new:
            worker.stop(at_once=worker.ready.is_set() and not worker.active.is_set())

    def _report_new_worker(self, what: str, cause: str = "") -> None:
        message = f"the new worker {what}, so the old one goes on{cause}"
        self._report([Problem(Path.cwd(), message)])

    def _report(self, problems: list[Problem]) -> None:
        """Have the worker in slot 0 log why a replacement has failed, and raise the alert."""
        if problems and any(worker.is_too_big for worker in self._current.values()):
            message = "a node has outgrown --max-memory, and stays until a new worker can start"
            problems = [*problems, Problem(Path.cwd(), message)]
        if first := self._current.get(0):
            first.send("refused", problems)

    async def _hand_over(self, new: list[Worker]) -> bool:
        """Pause the old workers and activate the new ones. Return whether those took over."""
        old = [self._current[worker.slot] for worker in new if worker.slot in self._current]
        for worker in old:
            worker.paused = trio.Event()
            worker.send("pause")
        with trio.move_on_after(PAUSE_TIMEOUT):
            for worker in (each for each in old if not each.has_ended):
                await worker.paused.wait()
        times = [worker.usage.paused_at for worker in old]
        # The wait is limited, because no worker starts runs during it.
        with trio.move_on_after(handover.SLOW_START) as limit:
            await self._activate(new, min(filter(None, times), default=None))
        if succeeded := not (limit.cancelled_caught or any(each.has_ended for each in new)):
            self._current |= {worker.slot: worker for worker in new}
        for worker in old:
            worker.send("retire" if succeeded else "resume")
        return succeeded

    async def _activate(self, workers: list[Worker], since: datetime | None) -> None:
        """Activate the first worker, which declares the tasks, and then the others."""
        for group in (workers[:1], workers[1:]):
            for worker in group:
                await worker.ready.wait()
                worker.send("usage", self._usage_in(worker.slot))
                worker.send("activate", since)
            for worker in group:
                await worker.active.wait()

    async def _spawn(self, slot: int, *, replaces: bool) -> Worker:
        """Start a worker by running this same command again, so that it inherits no modules."""
        ours, theirs = socket.socketpair()
        with theirs, trio.CancelScope(shield=True):
            process = await trio.lowlevel.open_process(
                [sys.executable, *sys.orig_argv[1:]],
                env=os.environ | {CHANNEL_VARIABLE: str(theirs.fileno())},
                pass_fds=[theirs.fileno()],
                # Otherwise a Ctrl+C during the worker's first imports would print a traceback.
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_IGN),
            )
        self._workers.append(worker := Worker(slot, process, Channel(ours)))
        orders = self._orders._replace(slot=slot, replaces=replaces)
        self._monitors.start_soon(self._monitor, worker, orders)
        return worker

    async def _monitor(self, worker: Worker, orders: Orders) -> None:
        """Exchange messages with the worker until its process ends."""

        async def write() -> None:
            await worker.channel.send(orders, descriptors=self._listeners)
            async for message in worker.unsent:
                await worker.channel.send(*message)

        async def read() -> None:
            async for name, *details in worker.channel:
                getattr(self, f"_on_{name}")(worker, *details)
            await worker.process.wait()
            nursery.cancel_scope.cancel()

        async def report_slow_start() -> None:
            await trio.sleep(handover.SLOW_START)
            what = f"is still starting after {handover.SLOW_START} s"
            if not (orders.replaces or worker.active.is_set()):
                logger.warning("node %d %s", worker.slot + 1, what)
            elif not (worker.ready.is_set() or worker.refusal):
                self._report_new_worker(what, ": its setup or an import may hang")

        with worker.channel.socket:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(write)
                nursery.start_soon(read)
                nursery.start_soon(report_slow_start)
                with worker.kill_scope:
                    await worker.process.wait()
                if not worker.has_ended:
                    logger.error("killing node %d, which does not stop", worker.slot + 1)
                    worker.process.kill()
                await worker.process.wait()
                # Read the last messages, but not for long: a child that the worker has forked may
                # keep the channel open.
                nursery.cancel_scope.deadline = trio.current_time() + 1
        self._after_end(worker, worker.process.returncode or 0)

    def _after_end(self, worker: Worker, status: int) -> None:
        """Forget a worker that has ended. If it was in charge, restart it or stop the service."""
        was_ready = worker.ready.is_set()
        for event in (worker.ready, worker.active, worker.paused, worker.reported):
            event.set()
        self._workers.remove(worker)
        self._past_counts.update({s: n for s, n in worker.samples.items() if s.type != "gauge"})
        self._share_usage(worker.slot)
        if self._current.get(worker.slot) is not worker:
            return
        del self._current[worker.slot]
        code = 128 - status if status < 0 else status
        if self._managing.cancel_called:
            self._stop(code if was_ready else 0)
        elif self._restarts and self._has_started:
            self._note_death(worker, status)
        else:
            self._stop(code)

    def _note_death(self, worker: Worker, status: int) -> None:
        slot, was_early = worker.slot, trio.current_time() - worker.started_at < CRASH_WINDOW
        self._early_crashes[slot] = self._early_crashes[slot] + 1 if was_early else 0
        what = f"node {slot + 1} of {self._slots} has ended: {describe_exit(status)}"
        if self._early_crashes[slot] < MAX_EARLY_CRASHES:
            logger.error("%s. Starting it again", what)
            self._wakeup.cancel()
        else:
            logger.critical("%s. Giving up, since it has died at each of its last starts", what)
            self._stop(1)

    async def _watch_memory(self, limit: int) -> None:
        while True:
            await trio.sleep(MEMORY_POLL)
            for slot, worker in self._current.items():
                is_due = worker.active.is_set() and worker.check_memory_from <= trio.current_time()
                if is_due and (used := resident_bytes(worker.process.pid)) > limit:
                    logger.info(
                        "replacing node %d, which has grown to %d MB", slot + 1, used // 1e6
                    )
                    worker.check_memory_from = trio.current_time() + REPLACE_RETRY
                    worker.is_too_big = True
                    self._mark_outdated([slot])

    def _mark_outdated(self, slots: Collection[int]) -> None:
        self._outdated.update(slots)
        self._wakeup.cancel()

    # What the workers share

    def _usage_in(self, slot: int) -> Usage:
        usages = [worker.usage for worker in self._workers if worker.slot == slot]
        by_group = sum((Counter(each.by_group) for each in usages), Counter[str]())
        return Usage(by_group, sum(each.processes for each in usages))

    def _share_usage(self, slot: int) -> None:
        for worker in self._workers:
            if worker.slot == slot and worker.usage.paused_at is None:
                worker.send("usage", self._usage_in(slot))

    async def _gather_samples(self, asker: Worker) -> None:
        """Add up the metrics of all workers, past and present, for the one that is scraped."""
        for worker in (others := [each for each in self._workers if each.active.is_set()]):
            worker.reported = trio.Event()
            worker.send("report")
        with trio.move_on_after(METRICS_TIMEOUT):
            for worker in others:
                await worker.reported.wait()
        total = self._past_counts.copy()
        for worker in self._workers:
            # A replaced worker offers no tokens, and all workers see the same queue.
            left_out = {"actors_queue_length"} if worker is not asker else set()
            left_out |= {"actors_tokens"} if worker.usage.paused_at else set()
            total.update({s: n for s, n in worker.samples.items() if s.metric not in left_out})
        asker.send("samples", dict(total))

    # Messages from the workers

    def _on_configured(
        self, _: Worker, file: Path | None, config: Mapping[str, Any], *log_settings: Any
    ) -> None:
        self._orders = self._orders._replace(config_file=file)
        if self._orders.config is None:
            self._orders = self._orders._replace(config=config)
            logs.configure_beside_project(*log_settings)

    def _on_listening(self, worker: Worker, web: Web, url: str) -> None:
        self._orders, self._listeners = self._orders._replace(web=web), worker.channel.descriptors
        if web.made_token is not None:
            self._exits.enter_context(handed_over(web.made_token, url))

    def _on_ready(self, worker: Worker, version: object) -> None:
        worker.version = version
        worker.ready.set()
        if self._max_memory and (used := resident_bytes(worker.process.pid)) > self._max_memory:
            logger.error("a node takes %d MB at its start, so --max-memory is ignored", used // 1e6)
            worker.check_memory_from = float("inf")

    def _on_active(self, worker: Worker) -> None:
        self._orders = self._orders._replace(is_first=False)
        worker.active.set()

    def _on_loaded(self, _: Worker, loaded: Loaded) -> None:
        self._orders = self._orders._replace(loaded=loaded)

    def _on_changed(self, _: Worker) -> None:
        self._mark_outdated(range(self._slots))

    def _on_refused(self, worker: Worker, problems: list[Problem]) -> None:
        worker.refusal = problems
        self._report(problems)

    def _on_failed(self, worker: Worker, failure: str) -> None:
        worker.failure = failure

    def _on_usage(self, worker: Worker, usage: Usage) -> None:
        worker.usage = usage
        worker.paused.set()
        self._share_usage(worker.slot)

    def _on_health(self, worker: Worker, fault: str | None) -> None:
        """Feed systemd's watchdog once every worker has reported.

        A worker that reports a fault counts too, since a restart would not mend a store that is
        down.
        """
        worker.has_reported_health = True
        if self._has_started and all(each.has_reported_health for each in self._current.values()):
            self._systemd.notify("WATCHDOG=1", f"STATUS={fault or 'running'}")
            for each in self._current.values():
                each.has_reported_health = False

    def _on_scraped(self, worker: Worker) -> None:
        self._background.start_soon(self._gather_samples, worker)

    def _on_samples(self, worker: Worker, samples: Samples) -> None:
        worker.samples = samples
        worker.reported.set()

    def _on_stopped_by_task(self, _: Worker) -> None:
        self._stop()
