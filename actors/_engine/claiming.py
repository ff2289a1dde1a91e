"""Claiming the best jobs for a node's free tokens, when rules or limits must see them first."""

import operator
from collections.abc import Mapping, Sequence, Set

from msgspec import Struct
from msgspec.structs import replace

from actors._db.session import Claimed, Lock, Seek, Success
from actors._db.tables import JOBS, STEPS, TASKS, JobRow, Row, State, StepRow, TaskRow
from actors._engine import addressed, firing, jobs, mail
from actors._engine.joins import join_of
from actors._engine.limits import Admission
from actors._engine.routes import Route, RouteFlag, decode_route, encode_route
from actors._engine.runs import Addressee, Run, Saved
from actors._engine.steps import key_of
from actors._engine.transaction import Transaction
from actors._tasks.code import Code
from actors._tasks.context import NO_INPUTS, Inputs
from actors._tasks.packing import Packed
from actors._tasks.policies import Overlap
from actors._tasks.spec import prepare_actor

IN_ORDER = operator.attrgetter("ranking", "due_at", "added", "number")
READY_JOBS = Seek(
    JOBS, "ready", "queue", "state = 'ready' AND due_at <= ?", "ranking, due_at, added"
)
_UNRANKED = READY_JOBS._replace(where=f"{READY_JOBS.where} AND ranking = 0")
_CLAIM_COLUMNS = ("state", "waitlist", "attempt", "holder", "claim", "node", "started_at")
_claim_values = operator.attrgetter(*JOBS.key, *_CLAIM_COLUMNS)


class Capacity(Struct, frozen=True):
    """What a node can start now."""

    tokens: int
    group_tokens: Mapping[str, int] = {}  # The free tokens of each group that has a limit.
    busy: Set[str] = frozenset()  # The tasks whose actors cannot begin a run just now.
    allows_apart: bool = True  # Whether the node can start a job that has `RouteFlag.APART`.
    processes: int = 1  # How many processes of the pool are free, or can be started.

    def tokens_for(self, route: Route) -> int:
        if route.mode & RouteFlag.APART and not self.allows_apart:
            return 0
        of_pool = self.processes if route.mode & RouteFlag.POOLED else self.tokens
        return min(self.tokens, self.group_tokens.get(route.group, self.tokens), of_pool)

    def after_start(self, route: Route) -> "Capacity":
        """What is left once a job on this route has started."""
        groups = self.group_tokens
        if route.group in groups:
            groups = {**groups, route.group: groups[route.group] - 1}
        allows_apart = self.allows_apart and not route.mode & RouteFlag.APART
        processes = self.processes - bool(route.mode & RouteFlag.POOLED)
        return Capacity(self.tokens - 1, groups, self.busy, allows_apart, processes)


class _TaskContent(Row):
    id: str
    added: int
    failures: int
    definition: Packed
    data: Packed
    state: Packed


def highest_ranking(route: Route) -> int:
    """The largest ranking in a queue. With it, a search can stop before the jobs not yet due."""
    return 2**31 if route.mode & RouteFlag.RANKED else 0


def run_of(
    tx: Transaction, job: Claimed, claim: int, route: Route, limits: str | None = None
) -> Run:
    definition = tx.definitions.of(job.definition)
    return Run(
        job.task_id,
        job.added,
        job.number,
        claim,
        limits,
        job.scheduled_for,
        job.attempt,
        job.retries,
        job.failures,
        definition,
        tx.definitions.data(definition, job.data),
        job.state,
        job.keeps_result or definition.options.keep_result,
        route.group,
        tx.node.identity,
        tx.node.name,
        tx.now,
        job.plain,
        job.headers,
        bool(route.mode & RouteFlag.APART),
        bool(route.mode & RouteFlag.POOLED),
        job.parent,
    )


def with_actors(
    tx: Transaction,
    runs: list[Run],
    actors: Sequence[str | None],
    recorded: Sequence[tuple[Run, Success]] = (),
) -> list[Run]:
    """Give each run its actor's state, read from the store unless this turn has `recorded` it.

    The read needs no lock, since only the job that holds the actor can change the state.
    """
    known = {success.actor: (run.actor, success.state) for run, success in recorded if run.actor}
    unknown = {actor: run for run, actor in zip(runs, actors, strict=True) if actor not in known}
    for row in tx.session.get_as(_TaskContent, TASKS, [(each,) for each in unknown if each]):
        known[row.id] = _addressee(tx, row, unknown[row.id].definition.code), row.state
    return [
        replace(run, actor=found[0], state=found[1]) if (found := known.get(actor)) else run
        for run, actor in zip(runs, actors, strict=True)
    ]


def _addressee(tx: Transaction, row: _TaskContent, code: Code) -> Addressee:
    definition = tx.definitions.of(row.definition)
    if code.owner is not None and definition.code.target is not code.owner:  # The class has moved.
        definition = prepare_actor(row.id, code).definition
    return Addressee(row.id, row.added, definition, tx.definitions.data(definition, row.data))


class Claiming:
    """One pass over the ready queues and the waitlists, in the order of priority."""

    def __init__(self, tx: Transaction, capacity: Capacity, claim: int) -> None:
        self._tx = tx
        self._claim = claim
        self._busy = capacity.busy
        self._unchecked: list[JobRow] = []
        # One query at the end fills these lists.
        self._saved: dict[tuple[str, int, int], list[StepRow]] = {}
        # The addressed actor of each run, in the order of `runs`.
        self._actors: list[str | None] = []
        self.free = capacity
        self.runs: list[Run] = []
        self.tried: list[str] = []
        # Tasks that would have started if their actors were not busy.
        self.passed_over: list[str] = []
        self.has_more = False

    def run(self, ready: Sequence[Route], admission: Admission | None) -> None:
        candidates = self._ready_jobs(ready)
        parked = admission.jobs if admission else ()
        self._tx.lock(
            job.task_id
            for job in (*candidates[-self.free.tokens - len(self._busy) :], *parked)
            if decode_route(job.route).mode & RouteFlag.CHECKED
        )
        while self.free.tokens and not (admission and admission.cut_short):
            limited = admission.best() if admission else None
            if (
                admission
                and limited
                and not (candidates and IN_ORDER(candidates[-1]) < IN_ORDER(limited))
            ):
                admission.advance(started=self._try_start(limited))
            elif candidates:
                self._try_start(candidates.pop())
            else:
                break
        self.has_more |= bool(candidates)
        self._start_unchecked()
        self.runs = with_actors(self._tx, self.runs, self._actors)
        for step in sorted(self._tx.session.get(STEPS, self._saved), key=STEPS.key_of):
            self._saved[key_of(step)].append(step)

    def _ready_jobs(self, routes: Sequence[Route]) -> list[JobRow]:
        """Lock the first jobs of each queue. The best comes last, ready to be popped."""
        tx, count, found = self._tx, self.free.tokens + len(self._busy), list[JobRow]()
        for ranked, seek in ((False, _UNRANKED), (True, READY_JOBS)):
            queues = [
                encode_route(each)[1] for each in routes if bool(highest_ranking(each)) == ranked
            ]
            found += tx.session.first_of_each(seek, queues, tx.due_by, limit=count, lock=Lock.SKIP)
        self.has_more = len(found) >= count
        return sorted(found, key=IN_ORDER, reverse=True)

    def _try_start(self, job: JobRow) -> bool:
        if not self.free.tokens_for(route := decode_route(job.route)):
            return False
        if busy := [each for each in (job.task_id, job.actor) if each and each in self._busy]:
            self.passed_over += busy
            return False
        self.tried.append(job.task_id)
        if not route.mode & RouteFlag.CHECKED:
            self._unchecked.append(self._mark_running(job))
        elif not self._start_checked(job):
            return False
        self.free = self.free.after_start(route)
        return True

    def _mark_running(self, job: JobRow) -> JobRow:
        node = self._tx.node
        job.state, job.waitlist, job.attempt = State.RUNNING, None, job.attempt + (not job.awaits)
        job.holder, job.node = node.identity, node.name
        job.claim, job.started_at = self._claim, self._tx.now
        return job

    def _start_unchecked(self) -> None:
        session = self._tx.session
        session.update(JOBS, _CLAIM_COLUMNS, list(map(_claim_values, self._unchecked)))
        keys = {(job.task_id,) for job in self._unchecked}
        contents = {each.id: each for each in session.get_as(_TaskContent, TASKS, keys)}
        for job in self._unchecked:
            if task := contents.get(job.task_id):
                self.runs.append(self._run_of(job, task))

    def _run_of(self, job: JobRow, task: TaskRow | _TaskContent) -> Run:
        claimed = Claimed(
            *(job.task_id, job.added, job.number, job.scheduled_for, job.due_at, job.ranking),
            *(job.queue, job.attempt, job.retries, job.keeps_result, job.plain, job.headers),
            *(job.parent, job.actor),
            *(task.failures, task.definition, task.data, task.state),
        )
        self._actors.append(job.actor)
        return run_of(self._tx, claimed, self._claim, decode_route(job.route), job.limits)

    def _start_checked(self, candidate: JobRow) -> bool:
        tx = self._tx
        tx.lock([candidate.task_id])
        if candidate.task_id in tx.busy or (task := tx.task(candidate.task_id)) is None:
            return False
        self.has_more = True  # Starting or dropping this job may free another job of the task.
        if not firing.complete(tx, task):
            return False
        firing.drop_late(tx, task)
        job = next(
            (each for each in tx.jobs(task) if JOBS.key_of(each) == JOBS.key_of(candidate)), None
        )
        overlaps = any(each.state == State.RUNNING for each in tx.jobs(task))
        if job is None or (overlaps and tx.definition(task).options.overlap is not Overlap.ALLOW):
            return False
        inputs = NO_INPUTS
        if task.mail or task.join_id is not None:
            join = join_of(tx, task)
            inputs = Inputs(join.results_for(job) if join else {}, mail.read_inbox(tx, task, job))
        definition, data = jobs.definition_and_data(tx, task, job)
        run, saved = self._run_of(self._mark_running(job), task), None
        if job.has_steps:
            rows = self._saved[key_of(job)] = []
            saved = Saved(rows, job.generation, bool(job.awaits), bool(job.stopping))
        self.runs.append(
            replace(
                run,
                definition=definition,
                data=data,
                inputs=inputs,
                schedule=tx.schedule(task) if definition.code.is_command else None,
                pinned=job.pinned,
                saved=saved,
                held=addressed.held_by_ancestors(job),
            )
        )
        return True
