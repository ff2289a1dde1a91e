"""Deleting old tasks, jobs and history, a step at a time.

Whatever belongs to a task is deleted under that task's lock, so nodes can prune side by side.
"""

from collections.abc import Collection
from typing import NamedTuple

from actors._db.session import Lock, Session, TaskId
from actors._db.tables import (
    ATTEMPTS,
    DEPENDENCIES,
    INPUTS,
    JOBS,
    LETTER_KEYS,
    LETTERS,
    TASKS,
    UNREPAIRED,
    Retention,
    Row,
    Stage,
)
from actors._engine import steps
from actors._engine.settling import REMOVED

PRUNE_STEP = 500
KEPT_RUNS = 10
"""How many of a task's latest runs are kept for as long as the task exists."""

MAX_IN_MEMORY = 10_000
"""The store in memory keeps at most this many runs, and as many tasks of each finished kind."""

_STAGES_WITH_RUNS = (Stage.OPEN, Stage.FAILED, Stage.ENDING)

_OLDEST = f"""
SELECT
    (SELECT min(seen_at) FROM actors_letter_keys),
    (SELECT min(phase_at) FROM actors_tasks WHERE phase = 'done'),
    (SELECT min(phase_at) FROM actors_tasks WHERE phase = '{REMOVED}'),
    (SELECT min(finished_at) FROM actors_attempts WHERE retention = {Retention.KEEP}),
    (SELECT min(changed_at) FROM actors_inputs WHERE retention = {Retention.KEEP}),
    (SELECT min(phase_at) FROM actors_tasks WHERE phase = 'failed'),
    (SELECT min(finished_at) FROM actors_attempts WHERE retention = {Retention.KEEP_FAILED}),
    (SELECT min(changed_at) FROM actors_inputs WHERE retention = {Retention.KEEP_FAILED}),
    (SELECT min(due_at) FROM actors_jobs WHERE stage = {Stage.FAILED})
"""

_OLDEST_KEPT = f"""
SELECT id, phase, (
    SELECT id FROM actors_attempts WHERE task_id = actors_tasks.id AND attempt > 0
    ORDER BY id DESC LIMIT 1 OFFSET {KEPT_RUNS - 1}
) AS oldest_kept FROM actors_tasks WHERE id IN ?
"""


class Pruned(NamedTuple):
    task_ids: Collection[str] = ()
    has_more: bool = False


class _FinishedTask(Row):
    id: str
    phase: str
    phase_at: int | None
    join_id: int | None
    mail: int


class _HistoryBound(Row):
    id: str
    phase: str
    oldest_kept: int | None


class _OldRun(Row):
    id: int
    task_id: str
    added: int | None
    number: int | None
    attempt: int
    retention: int
    ending: str | None


class _JobKey(Row):
    task_id: str
    stage: int
    added: int
    number: int


class Pruning:
    """Deletes what ended before `cutoff`, and what failed before `failed_cutoff`.

    With `capped`, it also keeps the store within `MAX_IN_MEMORY`.
    """

    def __init__(self, cutoff: int, failed_cutoff: int, step: int, *, capped: bool) -> None:
        self._cutoffs = {Retention.KEEP: cutoff, Retention.KEEP_FAILED: failed_cutoff}
        self._step = step
        self._capped = capped

    def take_step(self, session: Session) -> Pruned:
        self._session, self._has_more = session, False
        if not (self._capped or self._is_needed()):  # This check takes no lock.
            return Pruned()
        session.begin()
        self._has_steps = bool(session.fetch("SELECT 1 FROM actors_steps LIMIT 1"))
        ids = self._delete_tasks()
        self._delete_letter_keys()
        self._delete_failed_jobs()
        for retention, cutoff in self._cutoffs.items():
            self._delete_inputs(retention, cutoff)
            self._delete_history(retention, cutoff)
        return Pruned(ids, self._has_more)

    def _is_needed(self) -> bool:
        [oldest] = self._session.fetch(_OLDEST)
        cutoffs = [self._cutoffs[Retention.KEEP]] * 5 + [self._cutoffs[Retention.KEEP_FAILED]] * 4
        return any(
            time is not None and time < cutoff for time, cutoff in zip(oldest, cutoffs, strict=True)
        )

    def _locked(self, ids: Collection[str]) -> set[str]:
        keys = {(each,) for each in ids}
        return {row.id for row in self._session.get_as(TaskId, TASKS, keys, Lock.SKIP)}

    def _delete_tasks(self) -> list[str]:
        session, found = self._session, dict[str, _FinishedTask]()
        for phase in ("done", REMOVED, "failed"):
            cutoff = self._cutoffs[Retention.KEEP_FAILED if phase == "failed" else Retention.KEEP]
            source = f"actors_tasks WHERE phase = '{phase}' AND phase_at"
            old = session.rows(
                _FinishedTask, f"{source} < ? ORDER BY phase_at LIMIT ?", cutoff, self._step
            )
            if self._capped and not old:
                newest_first = f"{source} IS NOT NULL ORDER BY phase_at DESC LIMIT ? OFFSET ?"
                old = session.rows(_FinishedTask, newest_first, self._step, MAX_IN_MEMORY)
            found |= {task.id: task for task in old}
            self._has_more |= len(old) == self._step
        tasks = list(found.values())
        if not self._capped:  # Another process may have changed the tasks since they were read.
            locked = session.get_as(_FinishedTask, TASKS, [(each,) for each in found], Lock.SKIP)
            tasks = [task for task in locked if task == found[task.id]]
        self._has_more &= bool(tasks)
        keys, ids = [(task.id,) for task in tasks], [task.id for task in tasks]
        session.delete(JOBS, [JOBS.key_of(job) for job in session.get_as(_JobKey, JOBS, keys)])  # type: ignore[arg-type]
        session.delete(LETTERS, [(task.id,) for task in tasks if task.mail])
        for table in (DEPENDENCIES, INPUTS):
            session.delete(table, [(task.join_id,) for task in tasks if task.join_id is not None])
        if ids:
            session.delete_where(ATTEMPTS, "task_id IN ?", ids)
        self._delete_steps(keys)
        session.delete(TASKS, keys)
        return ids

    def _delete_steps(self, keys: Collection[tuple[object, ...]]) -> None:
        if self._has_steps:
            steps.delete(self._session, keys)

    def _delete_letter_keys(self) -> None:
        session, cutoff = self._session, self._cutoffs[Retention.KEEP]
        old = session.select(LETTER_KEYS, "seen_at < ?", cutoff, limit=self._step, lock=Lock.SKIP)
        session.delete(LETTER_KEYS, list(map(LETTER_KEYS.key_of, old)))
        self._has_more |= len(old) == self._step

    def _delete_failed_jobs(self) -> None:
        session, source = self._session, f"actors_jobs WHERE stage = {Stage.FAILED}"
        cutoff = self._cutoffs[Retention.KEEP_FAILED]
        old = session.rows(_JobKey, f"{source} AND due_at < ? LIMIT ?", cutoff, self._step)
        if self._capped and not old:
            newest_first = f"{source} ORDER BY due_at DESC LIMIT ? OFFSET ?"
            old = session.rows(_JobKey, newest_first, self._step, MAX_IN_MEMORY)
        locked = self._locked([job.task_id for job in old])
        session.delete(JOBS, [JOBS.key_of(job) for job in old if job.task_id in locked])  # type: ignore[arg-type]
        self._delete_steps([(j.task_id, j.added, j.number) for j in old if j.task_id in locked])
        if locked:
            left = f"SELECT 1 FROM actors_jobs WHERE task_id = actors_tasks.id AND {UNREPAIRED}"
            session.execute(
                "UPDATE actors_tasks SET error = NULL, error_class = NULL, error_kind = NULL "
                f"WHERE id IN ? AND failures = 0 AND NOT EXISTS ({left})",
                list(locked),
            )
        self._has_more |= bool(locked) and len(old) == self._step

    def _delete_inputs(self, retention: int, cutoff: int) -> None:
        where = f"retention = {retention} AND changed_at < ?"
        old = self._session.select(INPUTS, where, cutoff, limit=self._step, lock=Lock.SKIP)
        self._session.delete(INPUTS, list(map(INPUTS.key_of, old)))
        self._has_more |= len(old) == self._step

    def _delete_history(self, retention: int, cutoff: int) -> None:
        session, source = self._session, f"actors_attempts WHERE retention = {retention}"
        oldest_first = "ORDER BY finished_at LIMIT ?"
        old = session.rows(
            _OldRun, f"{source} AND finished_at < ? {oldest_first}", cutoff, self._step
        )
        # Most runs are deleted with their tasks, so those go first.
        if self._capped and not (old or self._has_more):
            [(first, last)] = session.fetch(
                f"SELECT (SELECT id FROM {source} {oldest_first}), max(id) FROM actors_attempts",
                1,
            )
            if first is not None and (surplus := last - MAX_IN_MEMORY - first + 1) > 0:
                old = session.rows(_OldRun, f"{source} {oldest_first}", min(surplus, self._step))
        if not old:
            return
        ids = sorted({run.task_id for run in old})
        # Runs whose task no longer exists, as after an upgrade, need no lock.
        busy = session.busy_tasks(sorted(set(ids) - self._locked(ids)))
        self._has_more |= len(old) == self._step and len(busy) < len(ids)
        if free := [run for run in old if run.task_id not in busy]:
            self._delete_or_keep_runs(free, ids)

    def _delete_or_keep_runs(self, old: list[_OldRun], ids: list[str]) -> None:
        """Delete old runs.

        Those that must stay get another retention, so that later steps do not read them again.
        """
        session = self._session
        bounds = {
            task.id: task for task in session.rows(_HistoryBound, f"({_OLDEST_KEPT}) AS tasks", ids)
        }
        keys = {
            (run.task_id, s, run.added, run.number)
            for run in old
            if run.added
            for s in _STAGES_WITH_RUNS
        }
        unfinished = {(j.task_id, j.added, j.number) for j in session.get_as(_JobKey, JOBS, keys)}
        marked, deleted = [], []
        for run in old:
            task = bounds.get(run.task_id)
            if (
                run.retention == Retention.KEEP
                and (run.task_id, run.added, run.number) in unfinished
            ):
                marked.append((run.id, Retention.KEEP_FAILED, None))
            elif (
                run.attempt and task and task.phase != REMOVED and run.id >= (task.oldest_kept or 0)
            ):
                marked.append((run.id, Retention.NEEDED, None))
            else:
                deleted.append((run.id,))
        session.update(ATTEMPTS, ["retention", "result"], marked)
        ended = {(r.task_id, r.added, r.number) for r in old if r.ending is not None and r.added}
        self._delete_steps(ended - unfinished)
        if crowded := [task.id for task in bounds.values() if task.oldest_kept is not None]:
            marked_earlier = f"retention + 0 = {Retention.NEEDED}"
            source = f"actors_attempts WHERE task_id IN ? AND id < ? AND {marked_earlier}"
            for run in session.rows(_OldRun, source, crowded, max(run.id for run in old)):
                if run.id < (bounds[run.task_id].oldest_kept or 0):
                    deleted.append((run.id,))
        session.delete(ATTEMPTS, deleted)
