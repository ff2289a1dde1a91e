"""A follower, which is a task with `After`: its waiting jobs, and what they wait for.

A complete set of runs makes a job that waits. That job is let go only when no task above it in the
pipeline has work left for its time, so running one night again runs each step once.
"""

import functools
import json
from typing import NamedTuple

from actors._db.tables import DEPENDENCIES, INPUTS, JobRow, Retention, Stage, State, TaskRow
from actors._engine import jobs
from actors._engine.linking import Upstream, in_chunks
from actors._engine.transaction import Transaction
from actors._model.enums import Dropped, EventKind
from actors._model.times import ALWAYS, span
from actors._schedules import After

_ANCESTORS = """
WITH RECURSIVE above (id, once, reach) AS (
    SELECT upstream, once, reach FROM actors_dependencies WHERE join_id = ?
    UNION
    SELECT further.upstream, further.once, above.reach + further.reach FROM above
    JOIN actors_tasks ON actors_tasks.id = above.id
    JOIN actors_dependencies AS further ON further.join_id = actors_tasks.join_id
)
SELECT id, once, max(reach) FROM above GROUP BY id, once
"""

# The open jobs are found by their key, and the others, which may be many, by their time.
_UNFINISHED = """
SELECT task_id, number, scheduled_for FROM (
    SELECT task_id, number, scheduled_for FROM actors_jobs
    WHERE task_id IN ? AND stage = 0 AND scheduled_for BETWEEN ? AND ?
    UNION ALL
    SELECT * FROM (
        SELECT task_id, number, scheduled_for FROM actors_jobs
        WHERE task_id IN ? AND stage > 0 AND stage <> 3 AND scheduled_for BETWEEN ? AND ? LIMIT 1
    ) AS further
) AS unfinished LIMIT 1
"""


class OvertakingRun(NamedTuple):
    """A run that has ended while earlier inputs, from `oldest` on, are still unmatched."""

    completes: bool  # Whether this run has completed a set.
    due: int
    upstream: str
    oldest: int


class Join:
    """The operations on one follower. It lasts for one transaction, which has locked the task."""

    def __init__(self, tx: Transaction, task: TaskRow, schedule: After) -> None:
        assert task.join_id is not None
        self.tx = tx
        self.task = task
        self.id = task.join_id
        self.ids = schedule.ids
        self.within = span(schedule.within)
        self.always = schedule.always
        self.to_release: dict[int, JobRow] = {}
        self.to_close: list[OvertakingRun] = []

    @functools.cached_property
    def _upstream_rows(self) -> list[tuple[str, bool, int]]:
        self.tx.write_links()
        return self.tx.session.fetch(_ANCESTORS, self.id)

    @functools.cached_property
    def reach(self) -> int:
        """How much earlier than the follower's job an upstream run may be due.

        Each `within` on the path adds to it.
        """
        return max((int(reach) for _, once, reach in self._upstream_rows if not once), default=0)

    @functools.cached_property
    def ancestors(self) -> dict[bool, list[str]]:
        """The ids of all direct and indirect upstream tasks, by whether they are one-shots."""
        found: dict[bool, list[str]] = {True: [], False: []}
        for task_id, once, _ in self._upstream_rows:
            found[bool(once)].append(task_id)
        return found

    def unfinished(self, ids: list[str], since: int, until: int) -> tuple[str, int] | None:
        """Find an unfinished job of these tasks in this span.

        Return its task's id and its number.
        """
        for part in in_chunks(ids):
            for task_id, number, _ in self.tx.session.fetch(_UNFINISHED, *(part, since, until) * 2):
                return task_id, number
        return None

    # Firing and skipping

    def fire(self, due: int, matched: dict[str, int] | None) -> bool:
        """Make the job for a complete set of runs. Return `False` if the task is held or paused."""
        tx, task = self.tx, self.task
        if task.holds or tx.pause_of(task.task_group) is not None:
            tx.tell(EventKind.SKIPPED, task, due)
            held = task.phase if task.holds else "paused"
            jobs.drop_times(tx, task, due, Dropped.SKIPPED, f"the task was {held}")
            return False
        job = next(iter(self._waiting_near(due, 0)), None)
        job = job or jobs.make_job(tx, task, due, tx.now, stage=Stage.WAITING)
        job.extra = job.needs_repair = True
        job.matched = matched and json.dumps(matched)  # type: ignore[assignment]
        self.to_release[job.number] = job
        return True

    def skip(self, due: int, cause: str) -> None:
        """Skip the follower for this time. There is no alert, since the failed task raised one."""
        tx, task = self.tx, self.task
        if waiting := self._waiting_near(due, self.within):
            self._skip_job(waiting[0], cause, revivable=False)
        else:
            tx.tell(EventKind.SKIPPED, task, due)
            jobs.drop_times(tx, task, due, Dropped.SKIPPED, cause, cause=cause)

    def _skip_job(self, job: JobRow, cause: str, *, revivable: bool) -> None:
        tx, task = self.tx, self.task
        self.to_release.pop(job.number, None)
        tx.tell(EventKind.SKIPPED, task, job)
        record = jobs.record_dropped(tx, task, job, Dropped.SKIPPED, cause)
        reason = f"was skipped, because {cause}"
        jobs.end(tx, task, job, reason, record, failed=revivable, cause=cause)
        job.state = State.SKIPPED

    def _waiting_near(self, due: int, reach: int) -> list[JobRow]:
        if not self.task.waiting:
            return []
        where = "stage > 0 AND scheduled_for BETWEEN ? AND ?"
        return self.tx.find_jobs(self.task, Stage.WAITING, where, due - reach, due + reach)

    # Upstream one-shots

    def _first_cause(self, state: str) -> str | None:
        """Return the cause of any one dependency in this state, or `None` if there is none.

        A dependency without a cause gives "".
        """
        where = f"join_id = ? AND state = '{state}'"
        found = self.tx.session.select(DEPENDENCIES, where, self.id, limit=1)
        return (found[0].cause or "") if found else None

    def review(self, *, has_ended: bool) -> None:
        """Skip, revive or release jobs after an upstream one-shot has changed its state.

        `has_ended` means that the one-shot has just ended.
        """
        tx, task = self.tx, self.task
        if not self.always and (cause := self._first_cause(Upstream.FAILED)) is not None:
            for job in tx.find_jobs(task, Stage.WAITING) if task.waiting else ():
                self._skip_job(job, cause, revivable=True)
            return
        if task.ended:
            for job in tx.find_jobs(task, Stage.FAILED, f"state = '{State.SKIPPED}'"):
                tx.move_job(task, job, Stage.WAITING)
                job.state, task.given_up = State.BLOCKED, None
        if self._first_cause(Upstream.PENDING) is not None:
            return
        unstarted = any(not job.attempt for job in tx.jobs(task))
        if task.one_shot and has_ended and not (task.waiting or unstarted):
            again = jobs.make_job(tx, task, tx.now, tx.now, stage=Stage.WAITING)
            task.own = task.own if tx.jobs(task) else again.number
        for job in tx.find_jobs(task, Stage.WAITING) if task.waiting else ():
            self.to_release[job.number] = job

    def skip_for_one_shots(self) -> None:
        """Skip the new jobs of a task that repeats, if a one-shot that it needs has failed."""
        if self.to_release and self.ancestors[True] and not (self.always or self.task.one_shot):
            cause = self._first_cause(Upstream.FAILED)
            for job in list(self.to_release.values()) if cause is not None else ():
                self._skip_job(job, cause or "", revivable=True)

    # Releasing waiting jobs

    def release(self) -> None:
        """Line up the waiting jobs that nothing upstream blocks.

        Call `tx.write` first, since this queries the jobs that the transaction has made or ended.
        """
        candidates, self.to_release = self.to_release.values(), {}
        if not candidates or (
            self.ancestors[True] and self._first_cause(Upstream.PENDING) is not None
        ):
            return
        for job in sorted(candidates, key=lambda job: job.number):
            job.waits_for, job.waits_for_job = self._blocker(job) or (None, None)
            if job.waits_for is None:
                job.due_at = self.tx.at_once
                job.scheduled_for = job.due_at if self.task.one_shot else job.scheduled_for
                jobs.line_up(self.tx, self.task, job)

    def _blocker(self, job: JobRow) -> tuple[str, int] | None:
        """Find an upstream job that must end before this one starts.

        Its task is locked, so the transaction that ends it is sure to see this job waiting.
        """
        locked, due = set[str](), job.scheduled_for
        while True:
            found = self.unfinished(self.ancestors[False], due - self.reach, due)
            found = found or self.unfinished(self.ancestors[True], ALWAYS, self.tx.now)
            if found is None or found[0] in locked or not self.tx.store.database.on_server:
                return found
            self.tx.peek(found[0])
            locked.add(found[0])

    # Inputs

    def results_for(self, job: JobRow) -> dict[str, str | None]:
        """What the runs that the job follows have returned, as JSON, by the ids of their tasks."""
        session = self.tx.session
        dependencies = session.get(DEPENDENCIES, [(self.id,)])
        # The results keep the order of `After`.
        results: dict[str, str | None] = dict.fromkeys(self.ids)
        results |= {each.upstream: each.result for each in dependencies}
        if not self.task.one_shot:
            if self.within and job.matched is None:  # A job from `run_now` has no matched set yet.
                job.matched = json.dumps(self._nearest_inputs(job.scheduled_for))
            matched = json.loads(job.matched or "{}")
            repeating = (each.upstream for each in dependencies if not each.once)
            keys = [(self.id, matched.get(each, job.scheduled_for), each) for each in repeating]
            results |= {each.upstream: each.result for each in session.get(INPUTS, keys)}
        return results

    def _nearest_inputs(self, due: int) -> dict[str, int]:
        sql = "SELECT upstream, due FROM actors_inputs WHERE join_id = ? AND due BETWEEN ? AND ?"
        near = self.tx.session.fetch(sql, self.id, due - self.within, due + self.within)
        return dict(sorted(near, key=lambda row: (abs(row[1] - due), row[1]), reverse=True))

    def release_inputs(self, job: JobRow) -> None:
        """Let pruning delete an ended job's inputs, unless another job for that time needs them."""
        tx, task, due = self.tx, self.task, job.scheduled_for
        if any(each.scheduled_for == due for each in tx.jobs(task)) or self._waiting_near(due, 0):
            return
        if task.backlog and tx.find_jobs(
            task, Stage.BACKLOG, "stage > 0 AND scheduled_for = ?", due
        ):
            return
        retention = Retention.KEEP_FAILED if job.stage == Stage.FAILED else Retention.KEEP
        times = sorted({due, *json.loads(job.matched or "{}").values()})
        tx.session.execute(
            "UPDATE actors_inputs SET retention = ?, changed_at = ? "
            "WHERE join_id = ? AND due IN ? AND NOT unmatched",
            *(retention, tx.now, self.id, times),
        )


def join_of(tx: Transaction, task: TaskRow | None) -> Join | None:
    if task is None or task.join_id is None or type(schedule := tx.schedule(task)) is not After:
        return None
    return Join(tx, task, schedule)
