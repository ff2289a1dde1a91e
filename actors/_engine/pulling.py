"""A node's pull: read the head of each queue, process what has fallen due, and claim jobs."""

import time
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence, Set
from typing import Any, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from actors._db.session import Claimed, Demand, Head, Lock, Position, Seek, Success
from actors._db.tables import JOBS, TASKS, JobRow, R, State, TaskRow
from actors._engine import alerts, children, damage, firing, jobs, steering
from actors._engine.applying import conclude, write_back
from actors._engine.claiming import (
    IN_ORDER,
    READY_JOBS,
    Capacity,
    Claiming,
    highest_ranking,
    run_of,
    with_actors,
)
from actors._engine.finishing import Unclaim, suspend
from actors._engine.limits import Admission, Limits
from actors._engine.routes import Route, RouteFlag, decode_route, encode_route
from actors._engine.runs import Lease, Run
from actors._engine.transaction import Transaction
from actors._model.failure import describe
from actors._model.routing import ALL_GROUPS, Routing
from actors._model.times import ALWAYS, NEVER, SECOND, span

STEP = 1000
"""How many due rows of one kind a turn processes, so that it holds no lock for long."""

STEP_SECONDS = 0.2
"""A step also ends after this long, since tasks that compute leave it only a share of the GIL."""

FIRE_AHEAD = SECOND // 100
"""A time that is this close gets its job early, so that nearby times share one write."""

ROUNDS = 4
"""How often a pull reads the heads, since one kind of due work makes another.

A task fires, its job is parked, and a limit is woken.
"""

RETRY_LOCKED_AFTER = SECOND // 4
"""How long a node waits before it retries due work that another transaction had locked."""

_FIRST: Position = (-(2**31), ALWAYS, 0)
_BY_RULES = RouteFlag.CHECKED | RouteFlag.APART
TIMED_TASKS = Seek(TASKS, "wake", "queue", "wake_at <= ?", "wake_at")
_SCHEDULED_JOBS = Seek(
    JOBS, "wake", "queue", "state = 'scheduled' AND wake_at <= ?", "wake_at, ranking"
)


class Drain(NamedTuple):
    """Where the last claim stopped.

    The next claim continues from there without reading the heads.
    """

    routes: Sequence[Route]
    after: Position


class Pull(Struct, frozen=True):
    """A node's request to process due work and to claim jobs."""

    capacity: Capacity
    routing: Routing = ALL_GROUPS
    drain: Drain | None = None
    step: int = STEP
    set_aside: Set[str] = frozenset()  # Tasks whose rows the store has refused lately.
    claims_first: bool = False  # Claim even if more has fallen due than one turn can process.
    # Claims that may have committed although their answer was lost.
    lost_claims: Collection[int] = ()

    @property
    def size(self) -> int:
        return self.capacity.tokens


class Pulled:
    """The outcome of a `Pull`."""

    def __init__(self) -> None:
        self.runs: list[Run] = []
        self.unclaims: list[Unclaim] = []
        self.passed_over: Sequence[str] = ()
        self.has_more = False  # Jobs may still want tokens.
        self.is_behind = False  # More has fallen due than this turn has processed.
        self.wake_at = NEVER
        self.drain: Drain | None = None
        # The keys of the background calls whose answers were used.
        self.answered: list[Hashable] = []


Exchange = Callable[[Demand | None], Sequence[Any]]
"""Records the turn's plain successes, and claims jobs in the same statement."""


class Pulling:
    """Carries out one `Pull` in a transaction."""

    def __init__(
        self, tx: Transaction, pull: Pull, claim: int, recorded: Sequence[tuple[Run, Success]]
    ) -> None:
        self._recorded = recorded  # `exchange` fills this list during `run`.
        self._tx = tx
        self._pull = pull
        tx.free_tokens = pull.capacity.tokens
        self._claim = claim
        self._pulled = Pulled()
        self._claims_first = pull.claims_first
        self._oldest_ready = ALWAYS
        self._paused: dict[str | None, int | None] = {}
        self.tried: list[str] = []  # If the store refuses the turn, one of these is the cause.

    def run(self, exchange: Exchange) -> Pulled:
        tx, pull, pulled = self._tx, self._pull, self._pulled
        # Record the results first, so that this claim can use the limits they free.
        if tx.holds_limits:
            exchange(None)
            conclude(tx)
            exchange = self._only_claim
        if pull.drain and not (tx.has_ready or tx.changes_groups or tx.wake_at <= tx.now):
            self._claim_in_sql(pull.drain, exchange)
        else:
            ready, waitlists = self._survey()
            if pulled.is_behind and not self._claims_first:
                ready = waitlists = []
            self._claim_jobs(ready, waitlists, exchange)
        conclude(tx)
        self._unclaim_unchecked()
        return pulled

    def _only_claim(self, demand: Demand | None) -> Sequence[Claimed]:
        return self._tx.session.exchange((), demand)[1] if demand else ()

    # The heads

    def _survey(self) -> tuple[list[Route], list[Route]]:
        """Process due work. Return the routes that have ready jobs, and those with waitlists."""
        tx, pulled = self._tx, self._pulled
        self._find_lost_claims()
        for rounds_left in reversed(range(ROUNDS)):
            heads = self._heads()
            due = [head for head in heads if self._has_due_work(head)]
            if due and not rounds_left:
                damage.clear_heads(tx)
                pulled.is_behind = True
            elif due and self._process_due(due):
                if not pulled.is_behind:
                    continue
            elif due and damage.clear_heads(tx):
                continue
            elif due:
                self._retry_soon()
            break
        ready, waitlists = list[Route](), list[Route]()
        for head in heads:
            if head.kind == "waitlists" and tx.due_by > ALWAYS:
                waitlists.append(decode_route(head.route))
            elif head.kind == "ready" and head.at is not None and head.at <= tx.due_by:
                ready += (
                    [route]
                    if not (route := decode_route(head.route)).mode & RouteFlag.INCOMPLETE
                    else []
                )
            for at in (head.at, head.later):
                if at is not None and at > tx.due_by and head.kind != "waitlists":
                    pulled.wake_at = min(pulled.wake_at, at)
        self._oldest_ready = min((h.at or 0 for h in heads if h.kind == "ready"), default=ALWAYS)
        tx.has_ready, tx.wake_at = False, tx.wake_at if pulled.is_behind else NEVER
        return ready, waitlists

    def _heads(self) -> list[Head]:
        """Read the heads of the queues that this node serves."""
        heads = self._tx.session.heads(self._tx.due_by)
        self._tx.store.database.check_format(next(h.at or 0 for h in heads if h.kind == "format"))
        self._paused = {head.route: head.at for head in heads if head.kind == "paused"}
        return [head for head in heads if self._serves(head)]

    def _serves(self, head: Head) -> bool:
        if head.route is None or head.kind in ("format", "paused"):
            return head.kind in ("limits", "checks", "windows")
        route = decode_route(head.route)
        # Any node may complete an incomplete row, since its code may name another group.
        wanted = route.mode & RouteFlag.INCOMPLETE or self._runs_group(
            route.group, route.past_pause
        )
        has_code = bool(wanted) and self._tx.store.has(route.needs)
        return has_code or head.kind == "scheduled"  # Making a scheduled job ready needs no code.

    def _runs_group(self, group: str, past_pause: int | None = None) -> bool:
        return self._pull.routing.runs(group) and self._paused.get(group, past_pause) == past_pause

    def _has_due_work(self, head: Head) -> bool:
        if head.at is None or head.at > self._tx.due_by or head.kind == "waitlists":
            return False
        return head.kind != "ready" or bool(decode_route(head.route).mode & RouteFlag.INCOMPLETE)

    def _retry_soon(self) -> None:
        self._pulled.wake_at = min(self._pulled.wake_at, self._tx.now + RETRY_LOCKED_AFTER)

    def _find_lost_claims(self) -> None:
        if lost := list(self._pull.lost_claims):
            found = self._tx.session.select(JOBS, "state = 'running' AND claim IN ?", lost)
            self._pulled.unclaims += [Unclaim(job.task_id, Lease.of(job)) for job in found]

    # What has fallen due

    def _process_due(self, due: list[Head]) -> bool:
        """Process the due work behind these heads. Return whether there was any progress."""
        tx, progress = self._tx, False
        tx.begin()
        queues = {
            kind: [encode_route(decode_route(head.route))[1] for head in due if head.kind == kind]
            for kind in {head.kind for head in due}
        }
        if "tasks" in queues:
            progress |= self._fire(queues["tasks"])
        if "ready" in queues:
            progress |= self._complete_routes(queues["ready"])
        if "windows" in queues:
            progress |= steering.end_pauses_of_groups(tx)
        if "checks" in queues:
            progress |= self._check_deadlines()
        write_back(tx)
        self.tried = []  # These rows have been written, so they cannot cause a later refusal.
        if "scheduled" in queues:
            progress |= self._promote_scheduled(queues["scheduled"])
            self.tried = []
        if "limits" in queues and tx.lock_limits():
            progress |= (limits := Limits(tx)).load_due()
            conclude(tx, limits)
        return progress

    def _due_tasks(self, ids: list[str]) -> Iterator[TaskRow]:
        """Lock the tasks, and leave out those that are busy or set aside."""
        tx, pull = self._tx, self._pull
        ids = [each for each in dict.fromkeys(ids) if each not in pull.set_aside]
        self._pulled.is_behind |= len(ids) >= pull.step
        tx.lock(ids := ids[: pull.step])
        self.tried += ids
        deadline = time.monotonic() + STEP_SECONDS
        for each in ids:
            if each not in tx.busy and (task := tx.task(each)) is not None:
                yield task
            if tx.node.in_real_time and time.monotonic() > deadline:
                self._pulled.is_behind = self._claims_first = True
                return

    def _first_due(self, seek: Seek[R], queues: list[int], until: int, lock: Lock) -> list[R]:
        limit = self._pull.step + len(self._pull.set_aside)
        return self._tx.session.first_of_each(seek, queues, until, limit=limit, lock=lock)

    def _fire(self, queues: list[int]) -> bool:
        tx, progress = self._tx, False
        until = min(tx.now + FIRE_AHEAD * tx.node.in_real_time, tx.node.start_cutoff)
        due = self._first_due(TIMED_TASKS, queues, until, Lock.NONE)
        for task in self._due_tasks(
            [t.id for t in sorted(due, key=lambda t: (t.wake_at, t.added))]
        ):
            route = task.route
            if task.holds or not firing.complete(tx, task) or not self._runs_group(task.task_group):
                progress |= task.route != route
                continue
            try:
                progress |= firing.fire(tx, task, until, self._pulled.answered)
            except firing.ScheduleFailed as failure:
                error, progress = failure.__cause__, True
                suspend(tx, task, f"its schedule failed: {describe(error or failure)}", error)
        self._pulled.is_behind &= progress
        return progress

    def _complete_routes(self, queues: list[int]) -> bool:
        """Route the jobs that were added without their code, by its group, priority and limits."""
        tx = self._tx
        due = self._first_due(READY_JOBS, queues, tx.due_by, Lock.NONE)
        for task in (tasks := list(self._due_tasks([job.task_id for job in due]))):
            if firing.complete(tx, task):
                for job in tx.jobs(task):
                    if (
                        job.state != State.RUNNING
                        and decode_route(job.route).mode & RouteFlag.INCOMPLETE
                    ):
                        jobs.route(tx, task, job)
        return bool(tasks)

    def _check_deadlines(self) -> bool:
        tx = self._tx
        sql = "SELECT id FROM actors_tasks WHERE check_at <= ? ORDER BY check_at LIMIT ?"
        due = tx.session.fetch(sql, tx.due_by, self._pull.step)
        for task in (tasks := list(self._due_tasks([task_id for (task_id,) in due]))):
            running = any(job.state == State.RUNNING for job in tx.jobs(task))
            steering.end_pause_if_over(tx, task)
            if task.calls_off_at is not None:
                children.call_off_marked(tx, task)
            alerts.check(tx, task, "running" if running else task.phase)
        return bool(tasks)

    def _promote_scheduled(self, queues: list[int]) -> bool:
        """Make scheduled jobs ready, or park them if they have limits."""
        tx = self._tx
        found = self._first_due(_SCHEDULED_JOBS, queues, tx.due_by, Lock.SKIP)
        due = sorted(
            (job for job in found if job.task_id not in self._pull.set_aside), key=IN_ORDER
        )
        self._pulled.is_behind |= len(due) >= self._pull.step
        self.tried += [job.task_id for job in due]
        ready, limited, expired = list[JobRow](), list[JobRow](), list[JobRow]()
        # `write_back` admits these calls once their tasks are visited.
        arrived = [job.task_id for job in due if job.is_behind]
        for job in (each for each in due if not each.is_behind):
            if (
                decode_route(job.route).mode & RouteFlag.EXPIRES
                and tx.now - job.due_at > firing.STALE
            ):
                expired.append(job)
            else:
                (limited if job.limits else ready).append(job)
        rows = [(*JOBS.key_of(job), State.READY, None) for job in ready]
        tx.session.update(JOBS, ["state", "wake_at"], rows)
        if parks := bool(limited) and tx.lock_limits():
            Limits(tx).park(limited)
        for task in (missed := list(self._due_tasks([job.task_id for job in expired]))):
            if own := jobs.own_job(tx, task):
                firing.miss(tx, task, own, firing.UNATTENDED, failed=False)
        admitted = list(self._due_tasks(arrived))
        write_back(tx)
        return bool(ready or parks or missed or admitted)

    # The claim

    def _claim_jobs(self, ready: list[Route], waitlists: list[Route], exchange: Exchange) -> None:
        """Claim jobs with one SQL statement if that is possible, and otherwise by the rules."""
        capacity, pulled = self._pull.capacity, self._pulled
        if not capacity.tokens:
            pulled.has_more = bool(ready or waitlists)
            exchange(None)
            return
        due = len(ready)
        ready, waitlists = (list(filter(capacity.tokens_for, each)) for each in (ready, waitlists))
        # One statement can respect only one count, but the pool and each limited group have their
        # own.
        limited = capacity.group_tokens
        counts = {
            (r.group if r.group in limited else None, r.mode & RouteFlag.POOLED) for r in ready
        }
        # That statement also skips every job of a paused group, even one that may pass the pause.
        by_rules = any(route.mode & _BY_RULES or route.group in self._paused for route in ready)
        plain = len(counts) == 1 and not by_rules
        needs_care = capacity.busy or self._pull.set_aside or self._pull.step < STEP
        if plain and self._tx.session.claims_in_sql and not (waitlists or needs_care):
            ranked = any(map(highest_ranking, ready))
            self._claim_in_sql(
                Drain(ready, _FIRST if ranked else (0, self._oldest_ready, 0)), exchange
            )
            pulled.drain = pulled.drain if len(ready) == due else None
        else:
            exchange(None)
            if ready or waitlists:
                self._claim_by_rules(ready, waitlists)

    def _claim_in_sql(self, drain: Drain, exchange: Exchange) -> None:
        tx, capacity, pulled = self._tx, self._pull.capacity, self._pulled
        count = capacity.tokens_for(drain.routes[0])
        routes = {encode_route(route)[1]: route for route in drain.routes}
        queues = [(queue, route.group, highest_ranking(route)) for queue, route in routes.items()]
        node = tx.node
        demand = Demand(
            tx.due_by, queues, count, drain.after, node.identity, self._claim, node.name, tx.now
        )
        claimed: list[Claimed] = sorted(exchange(demand if count else None), key=IN_ORDER)
        whole = [job for job in claimed if job.definition is not None]
        pulled.runs = [run_of(tx, job, self._claim, routes[job.queue]) for job in whole]
        if has_calls := any(actors := [job.actor for job in whole]):
            recorded = self._recorded if self._pull.drain is drain else ()
            pulled.runs = with_actors(tx, pulled.runs, actors, recorded)
        found_nothing = count and not claimed and self._pull.drain is not drain
        if (found_nothing or len(whole) < len(claimed)) and damage.clear_heads(tx):
            pulled.has_more = True
        elif len(claimed) == count:
            last = IN_ORDER(claimed[-1])[:3] if claimed else drain.after
            pulled.has_more = bool(count) or not capacity.tokens
            pulled.drain = Drain(drain.routes, last)
        # The drain has run dry. Read the heads next, unless calls are still running.
        elif self._pull.drain is drain:
            pulled.has_more = not (has_calls and tx.session.exchanges_calls)
        elif tx.store.database.on_server or any(route.mode for route in drain.routes):
            self._retry_soon()
        # When these calls end, the same statement can start the next ones.
        if has_calls and tx.session.exchanges_calls:
            pulled.drain = pulled.drain or drain

    def _claim_by_rules(self, ready: list[Route], waitlists: list[Route]) -> None:
        tx, pull, pulled = self._tx, self._pull, self._pulled
        tx.begin()
        capacity = pull.capacity
        if pull.step < STEP or pull.set_aside:
            tokens, busy = min(capacity.tokens, pull.step), {*capacity.busy, *pull.set_aside}
            capacity = replace(capacity, tokens=tokens, busy=busy)
        # The groups are read again, since a pause waits only for the claims that have begun.
        ready, waitlists = (
            [each for each in routes if tx.pause_of(each.group) in (None, each.past_pause)]
            for routes in (ready, waitlists)
        )
        limits = admission = None
        if waitlists and tx.lock_limits():
            limits = Limits(tx)
            admission = Admission(
                tx, limits, [encode_route(each)[1] for each in waitlists], capacity.tokens
            )
        claiming = Claiming(tx, capacity, self._claim)
        try:
            claiming.run(ready, admission)
        finally:
            self.tried += claiming.tried
        write_back(tx)
        if admission:
            admission.close()
        opened = conclude(tx, limits)
        pulled.runs, pulled.passed_over = claiming.runs, claiming.passed_over
        progress = claiming.runs or tx.notices or (admission and admission.progressed)
        has_more = claiming.has_more or (admission is not None and admission.has_more)
        pulled.has_more = opened or not claiming.free.tokens or bool(progress and has_more)
        if len(claiming.runs) < max(1, capacity.tokens - claiming.free.tokens):
            pulled.has_more |= damage.clear_heads(tx)
        if claiming.free.tokens and (tx.store.database.on_server or has_more):
            self._retry_soon()

    def _unclaim_unchecked(self) -> None:
        """Undo the claims of runs that the rules must see first: their code is missing, or they are
        late.
        """
        tx, pulled, runs = self._tx, self._pulled, []
        for run in pulled.runs:
            definition = run.definition
            if definition.code.target is None or (
                definition.options.max_late and _is_late(run, tx)
            ):
                pulled.unclaims.append(Unclaim(run.task_id, run))
                pulled.has_more = True
            else:
                runs.append(run)
        pulled.runs = runs


def _is_late(run: Run, tx: Transaction) -> bool:
    """Whether a job is past its `max_late`, which its code gained after the job was queued."""
    max_late = run.definition.options.max_late
    unchecked = run.attempt == 1 and run.task_id not in tx.settled
    return unchecked and max_late is not None and tx.now - run.scheduled_for > span(max_late)
