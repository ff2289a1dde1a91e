"""A soak goes in rounds: faults strike, the work that is left ends, and all of it is checked.

The store and the nodes go on from round to round, but a round reads only what is new.
"""

import contextlib
import itertools
import time
from collections import Counter
from datetime import UTC, datetime
from random import Random

from actors import StoreError
from tests.cluster.harness import until
from tests.cluster.ledger import Ledger
from tests.cluster.soak import sender
from tests.cluster.soak.checks import Evidence, attempt_of, check
from tests.cluster.soak.faults import Faults, Victim
from tests.cluster.soak.nodes import KEEP, Nodes
from tests.cluster.soak.workload import (
    BOUNCES,
    CONCURRENCY,
    LASTING,
    RECEIVERS,
    TO_CANCEL,
    TO_RETRY,
    A,
    B,
    Workload,
)

SENDERS = ["sender-0", "sender-1"]
PATIENCE = 120
"""Seconds without progress, after which the cluster is taken to hang."""
MOST_TRIES = 20
"""For a fault to strike."""
LOSSES_TO_SUSPEND = 5


class Soak:
    def __init__(self, cluster, server, seed, *, briefly=False):
        """`server` is None for SQLite. With `briefly`, no fault lasts longer than it must."""
        self._cluster, self._client = cluster, cluster.client
        self._ledger, self._entries = Ledger(cluster.folder), []
        self._random, self._numbers = Random(f"tasks {seed}"), itertools.count()
        self._began, self._checked_until = time.monotonic(), datetime.now(UTC)
        self._history, self._copied_at = {}, 0
        self._struck, self._totals = Counter(), Counter()
        self._client.add_many(RECEIVERS.values())
        sender.create_table(cluster.url, SENDERS)
        self._nodes = Nodes(cluster, behind_proxies=server is not None)
        random = Random(f"faults {seed}")
        self.faults = Faults(self._nodes, server, cluster.url, random, briefly=briefly)

    def run_round(self, kinds):
        """Returns the evidence, which has passed the checks."""
        self._workload, self._entries = Workload(self._random), []
        cluster, number = self._cluster, next(self._numbers)
        senders = [
            cluster.program(f"{name}-{number}", "soak.sender", cluster.url, name)
            for name in SENDERS
        ]
        for kind in kinds:
            self._strike(kind)
        cluster.stop(*(each.wait_for("has sent") for each in senders))
        self._wait_until_done()
        self._check_that_every_node_works()
        self._check_that_no_place_has_leaked()
        self._wait_until_done()
        self._nodes.check_health()
        check(evidence := self._gather_evidence())
        for task_id in self._workload.endless:
            self._client.cancel(task_id)
        return evidence

    def stop(self):
        self._cluster.stop(*self._nodes.processes)
        assert self._ledger.read_on() == [], "a task has run after its round"

    def summary(self):
        minutes = (time.monotonic() - self._began) / 60
        faults, totals = (
            ", ".join(f"{count} {name}" for name, count in sorted(counts.items()))
            for counts in (self._struck, self._totals)
        )
        return f"{self._struck.total()} faults passed in {minutes:.1f} min\n  {faults}\n  {totals}"

    # The faults

    def _strike(self, kind):
        for _ in range(MOST_TRIES):
            self._read_ledger()
            self._change_in_bulk()
            self._add(self._workload.wave(next(self._numbers)))
            self._totals["waves"] += 1
            victim = until(self._next_victim, patience=PATIENCE)
            name = self._nodes.names[victim.place]
            self._log(f"{kind} of {name}, which has started {victim.task}")
            if self.faults.strike(kind, victim):
                self._struck[kind] += 1
                self._totals[f"faults on {name.partition('-')[0]}"] += 1
                return
            self._totals["faults that missed"] += 1
        raise AssertionError(f"{kind} has not struck in {MOST_TRIES} tries")

    def _next_victim(self):
        """Only a node that works is struck, so no kill can hide one that hangs."""
        names = self._nodes.names
        for entry in reversed(self._read_ledger()):
            if (entry.kind, entry.label) == ("start", "long") and entry.node in names:
                return Victim(names.index(entry.node), entry.task)
        return None

    def _add(self, specs):
        def added():
            try:
                return self._client.add_many(specs)
            except StoreError as error:
                self._log(f"could not add tasks: {error}")

        until(added, patience=PATIENCE)

    def _change_in_bulk(self):
        with contextlib.suppress(StoreError):  # The next call does the rest.
            self._totals["retried"] += self._client.retry_all(prefix=TO_RETRY)
            self._totals["cancelled"] += self._client.cancel_all(prefix=TO_CANCEL)

    # The calm after them

    def _wait_until_done(self):
        deadline = time.monotonic() + PATIENCE
        while not self._is_done():
            self._change_in_bulk()
            if self._read_ledger():
                deadline = time.monotonic() + PATIENCE
            assert time.monotonic() < deadline, f"these never ended: {self._unfinished()[:20]}"
            time.sleep(0.25)

    def _is_done(self):
        endless = len(self._workload.endless) + len(LASTING)
        try:
            counts = self._client.stats().tasks
            if counts["suspended"]:
                self._resume_the_unlucky()
            if sum(counts.values()) - counts["done"] > endless:
                return False
            # One query, since a letter may go from one task to the other between two.
            return sum(not task.mail for task in self._client.tasks(status="waiting")) == endless
        except StoreError:
            return False

    def _resume_the_unlucky(self):
        """In a long soak, a task may lose its node so often in a row that it is suspended."""
        for task in self._client.tasks(status="suspended"):
            outcomes = [run.outcome for run in self._client.history(task.id)]
            assert outcomes.count("lost") >= LOSSES_TO_SUSPEND, f"{task} after {outcomes}"
            self._client.resume(task.id)
            self._totals["suspensions"] += 1

    def _unfinished(self):
        endless = {*self._workload.endless, *LASTING}
        return [
            (task.id, str(task.status), task.node, task.waiting_for)
            for task in self._client.tasks()
            if task.mail or task.status != ("waiting" if task.id in endless else "done")
        ]

    def _check_that_every_node_works(self):
        self._run_at_once("token", CONCURRENCY * len(self._nodes.names))

    def _check_that_no_place_has_leaked(self):
        for limit in A, B:
            self._run_at_once(f"place-{limit.name}", limit.concurrency, [limit])

    def _run_at_once(self, name, count, limits=()):
        ids = {f"{name}-{next(self._numbers)}" for _ in range(count)}
        self._add(self._workload.held(ids, limits))

        def all_run():
            return ids <= {task.id for task in self._client.tasks(status="running")}

        until(all_run, patience=PATIENCE)
        for task_id in ids:
            self._ledger.release(task_id)

    # The records

    def _gather_evidence(self):
        client, unpruned = self._client, self._copy_history()
        history = [run for runs in self._history.values() for run in runs]
        self._history, self._checked_until = {}, datetime.now(UTC)
        self._totals["runs pruned in their round"] += len(history) - unpruned
        (self._cluster.folder / "history").write_text("\n".join(map(repr, history)))
        self._read_ledger()
        letters = sender.letters_sent(self._cluster.url)
        self._totals.update(f"runs {run.outcome}" for run in history)
        self._totals["letters"] = sum(letters.values())
        return Evidence(
            self._workload,
            [run for run in history if not run.task_id.startswith((*RECEIVERS, "draw", "Tally"))],
            self._entries,
            {task_id: client.get(task_id).state for task_id in RECEIVERS},
            letters,
            bounces=BOUNCES * self._totals["waves"],
            tally=client.get("Tally/all").state["numbers"],
            accounts={actor: client.get(actor).state for actor in self._workload.accounts},
        )

    def _copy_history(self):
        """Returns how many of the round's runs the store still has."""
        runs, found = self._client.history(limit=None, since=self._checked_until), {}
        for run in runs:  # A list for each attempt, so that one that is recorded twice shows.
            found.setdefault(attempt_of(run), []).append(run)
        for attempt, records in found.items():
            self._history[attempt] = max(self._history.get(attempt, []), records, key=len)
        self._copied_at = time.monotonic()
        return len(runs)

    def _read_ledger(self):
        if time.monotonic() - self._copied_at > KEEP / 6:
            with contextlib.suppress(StoreError):
                self._copy_history()
        self._entries += (news := self._ledger.read_on())
        return news

    def _log(self, text):
        with (self._cluster.folder / "faults.log").open("a") as log:
            print(datetime.now(), text, file=log)
