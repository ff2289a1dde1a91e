"""Three processes under a seeded series of faults, with limits, joins and stored mail.

Each fault strikes once. With SOAK_MINUTES set they go on for that long, under a new seed, which
SOAK_SEED repeats. A seed fixes the faults and the tasks, but not the timing of the processes.
"""

import contextlib
import itertools
import os
import random
import time
from collections import Counter

import pytest

from actors import After, Every, Limit, Once, OnMail, StoreError, TaskSpec
from tests.cluster import jobs, sender
from tests.cluster.harness import SHORT_LEASE, until

MINUTES = float(os.environ.get("SOAK_MINUTES") or 0)
SEED = int(os.environ.get("SOAK_SEED") or (random.randrange(10**6) if MINUTES else 1))

REPEATING, TIMES, INTERVAL = 3, 8, 0.25
ONE_SHOTS = 40

A, B, RATE = Limit("a", concurrency=2), Limit("b", concurrency=3), Limit("rate", rate="8/s")
LIMITS = [[A, B], [B, A], [B, RATE], [RATE], []]

SENDERS = 4 if MINUTES else 2
LETTERS = 2500 if MINUTES else 100
"""From each sender."""
BOUNCES = 10
MAIL = [
    TaskSpec(jobs.count, OnMail(), id="counter"),
    TaskSpec(jobs.bounce, OnMail(), id="ping", data={"to": "pong"}),
    TaskSpec(jobs.bounce, OnMail(), id="pong", data={"to": "ping"}),
]


class Storm:
    def __init__(self, cluster, server, seed):
        self.cluster, self.server, self.random = cluster, server, random.Random(seed)
        self.expected = {}  # occurrences by task
        self.limited = {A: set(), B: set(), RATE: set()}  # the tasks of each
        self.followed = {}  # the ids that each task with `After` names
        self.bounces = 0  # that each of the two tasks is to get
        self._numbers = itertools.count()
        self.proxies = [cluster.proxy() for _ in range(3)]
        self.nodes = [self._start(place) for place in range(3)]
        for node in self.nodes:
            node.up()
        self.senders = self._start_senders()

    def _start_senders(self):
        url, seconds = self.cluster.url, 50 * MINUTES or 8
        self.cluster.client.add_many(MAIL)
        names = [f"sender-{n}" for n in range(SENDERS)]
        sender.create_table(url, names)
        return [self.cluster.program(name, "sender", url, name, LETTERS, seconds) for name in names]

    def _start(self, place):
        name = f"node-{next(self._numbers)}"
        return self.cluster.process(name, via=self.proxies[place], lease=SHORT_LEASE, poll=0.25)

    def strike(self, fault, place):
        self._add_work()
        self._wait_until_busy(place)  # so that there is something to lose
        fault(self, place)

    def _add_work(self):
        wave, specs = next(self._numbers), []
        for n in range(ONE_SHOTS):
            data = {"seconds": self.random.choice([0, 0.05, 0.5])}
            when = Once(after=self.random.choice([0, self.random.uniform(0, 2)]))
            task_id, limits = f"once-{wave}-{n}", self.random.choice(LIMITS) if n < 15 else []
            specs.append(TaskSpec(jobs.work, when, id=task_id, data=data, limit=limits))
            self.expected[task_id] = 1
            for limit in limits:
                self.limited[limit].add(task_id)
        for n in range(REPEATING):
            options = {"data": {"seconds": 0.1}, "overlap": "allow", "catch_up": "all"}
            when = Every(INTERVAL, times=TIMES)
            specs.append(TaskSpec(jobs.work, when, id=f"every-{wave}-{n}", **options))
            self.expected[f"every-{wave}-{n}"] = TIMES
        for kind, count, runs in ("once", ONE_SHOTS, 1), ("every", REPEATING, TIMES):
            task_id = f"after-{kind}-{wave}"
            ids = self.followed[task_id] = [f"{kind}-{wave}-{n}" for n in range(count)]
            specs.append(TaskSpec(jobs.work, After(*ids), id=task_id))
            self.expected[task_id] = runs
        self.cluster.client.add_many(specs)
        for task_id in "ping", "pong":
            self.cluster.client.post(task_id, BOUNCES - 1)
        self.bounces += BOUNCES

    def _wait_until_busy(self, place):
        ledger, name = self.cluster.ledger, self.nodes[place].name
        before, deadline = len(ledger.find("start", node=name)), time.monotonic() + 1
        # It may still be out after an earlier fault, and faults may overlap.
        until(lambda: len(ledger.find("start", node=name)) > before or time.monotonic() > deadline)

    def kill(self, place):
        assert self.nodes[place].alive
        self.nodes[place].kill()
        self.nodes[place] = self._start(place).up()

    def freeze(self, place):
        self.nodes[place].freeze()
        time.sleep(SHORT_LEASE * self.random.uniform(1.1, 1.5))
        self.nodes[place].thaw()

    def restart_server(self, _):
        self.server.restart()

    def cut(self, place):
        self.proxies[place].cut()
        time.sleep(SHORT_LEASE * self.random.uniform(0, 1.5 if MINUTES else 0.5))
        self.proxies[place].mend()

    def cut_at_commit(self, place):
        # By what it writes, since a statement that has been prepared is sent without its text.
        value = self.random.choice(["running", "succeeded"])
        self.proxies[place].cut_at_commit(value, self.random.choice(["lost", "unanswered"]))

    def silence(self, place):
        self.proxies[place].silence()
        time.sleep(SHORT_LEASE * self.random.uniform(0, 1.5 if MINUTES else 0.5))
        self.proxies[place].mend()

    def faults(self):
        others = [Storm.kill, Storm.freeze, Storm.restart_server, Storm.cut, Storm.cut_at_commit]
        self.random.shuffle(others)
        # Silence takes longest to get over, so it comes first, and to a node that is not killed.
        yield Storm.silence, 0
        for fault in others:
            yield fault, self.random.choice([1, 2])
        deadline = time.monotonic() + 60 * MINUTES
        while time.monotonic() < deadline:
            yield self.random.choice([Storm.silence, *others]), self.random.randrange(3)


def all_done(storm):
    with contextlib.suppress(StoreError):
        client = storm.cluster.client
        counts = client.stats().tasks
        waiting = sum(task_id.startswith("after-every") for task_id in storm.followed) + len(MAIL)
        if counts["done"] + counts["suspended"] + waiting < len(storm.expected) + len(MAIL):
            return False
        # One query, since a letter may go from one task to the other between two.
        idle = [task for task in client.tasks(status="waiting") if not task.mail]
        return len(idle) + counts["suspended"] >= waiting
    return False


def no_place_has_leaked(storm):
    cluster = storm.cluster
    for limit in A, B:
        ids = [f"place-{limit.name}-{n}" for n in range(limit.concurrency)]
        cluster.client.add_many(TaskSpec(jobs.hold, Once(), id=each, limit=limit) for each in ids)
        for task_id in ids:
            cluster.seen("start", task_id)
        for task_id in ids:
            cluster.ledger.release(task_id)
            storm.expected[task_id] = 1


def every_node_works(storm):
    """More work than two nodes have room for, so a node that hangs holds it up."""
    cluster = storm.cluster
    cluster.client.add_many(TaskSpec(jobs.hold, Once(), id=f"last-{n}") for n in range(30))
    names = {node.name for node in storm.nodes}
    until(lambda: {task.node for task in cluster.client.tasks(status="running")} == names)
    for n in range(30):
        cluster.ledger.release(f"last-{n}")
        storm.expected[f"last-{n}"] = 1


@pytest.mark.timeout(0 if MINUTES else 180)
@pytest.mark.on_mysql_too(slow=True)
def test_no_occurrence_is_lost_and_each_has_one_success(server, cluster, capsys):
    with capsys.disabled() if MINUTES else contextlib.nullcontext():
        print(f"\nSOAK_SEED={SEED}")
    storm = Storm(cluster, server, SEED)
    struck = Counter()
    for fault, place in storm.faults():
        storm.strike(fault, place)
        struck[fault.__name__] += 1
    every_node_works(storm)
    until(lambda: not any(each.alive for each in storm.senders), patience=90)
    for each in storm.senders:
        each.finish()
    until(lambda: all_done(storm), patience=90)
    no_place_has_leaked(storm)
    until(lambda: all_done(storm))
    cluster.stop(*storm.nodes)

    runs = [run for run in cluster.client.history(limit=None) if run.task_id in storm.expected]
    with capsys.disabled() if MINUTES else contextlib.nullcontext():
        print(dict(struck), dict(Counter(str(run.outcome) for run in runs)))
    assert cluster.client.tasks(status="suspended") == []
    successes = [run for run in runs if run.outcome == "succeeded"]
    assert Counter(run.task_id for run in successes) == storm.expected
    assert len({(run.task_id, run.scheduled_for) for run in successes}) == len(successes)

    starts, ends = cluster.ledger.find("start"), cluster.ledger.find("end")
    assert len({start.key for start in starts}) == len(successes)
    assert len({(start.key, start.attempt) for start in starts}) == len(starts)
    assert all(start.at >= start.due for start in starts)
    assert set(map(attempt_of, successes)) <= set(map(attempt_in, ends))
    # Every start is accounted for, and none follows the success.
    assert set(map(attempt_in, starts)) <= set(map(attempt_of, runs))
    winners = {(task, due): attempt for task, due, attempt, _ in map(attempt_of, successes)}
    assert all(start.attempt <= winners[start.task, start.due] for start in starts)
    check_limits(storm, runs)
    check_joins(storm, successes)
    check_mail(storm)


def check_limits(storm, runs):
    """A run that was lost may have gone on, in a frozen node, after its place was given away."""
    ledger = storm.cluster.ledger
    live = {attempt_of(run) for run in runs if run.outcome != "lost"}
    steps = sorted(
        (entry.at, 1 if kind == "start" else -1, entry.task)
        for kind in ("start", "end", "cut")
        for entry in ledger.find(kind)
        if attempt_in(entry) in live
    )
    for limit in A, B:
        own = (step for _, step, task_id in steps if task_id in storm.limited[limit])
        assert 0 < max(itertools.accumulate(own)) <= limit.concurrency
    times = sorted(run.started_at for run in runs if run.task_id in storm.limited[RATE])
    assert all((b - a).total_seconds() > 1 for a, b in zip(times, times[8:], strict=False))


def check_joins(storm, successes):
    ledger, winners = storm.cluster.ledger, set(map(attempt_of, successes))
    ends = {(e.task, e.due): e.at for e in ledger.find("end") if attempt_in(e) in winners}
    only_ends = {task_id: at for (task_id, _), at in ends.items()}
    for start in ledger.find("start"):
        for task_id in storm.followed.get(start.task, ()):
            repeats = storm.expected[task_id] > 1
            assert start.at > (ends[task_id, start.due] if repeats else only_ends[task_id])


def check_mail(storm):
    client = storm.cluster.client
    assert client.get("counter").state == {each.name: [[0, LETTERS]] for each in storm.senders}
    assert client.get("ping").state == client.get("pong").state == {"got": storm.bounces}


def attempt_of(run):
    return run.task_id, run.scheduled_for.timestamp(), run.attempt, run.node


def attempt_in(entry):
    return entry.task, entry.due, entry.attempt, entry.node
