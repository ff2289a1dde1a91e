"""Passing what has happened to tasks on to those that come after them, all the way down."""

from msgspec.structs import astuple, replace

from actors._db.tables import DEPENDENCIES, DependencyRow, Stage, TaskRow
from actors._engine import jobs, matching
from actors._engine.joins import Join, join_of
from actors._engine.linking import Upstream, absence_of, in_chunks, is_pending
from actors._engine.transaction import Ending, Transaction
from actors._model.times import ALWAYS, NEVER

_VALUE_COLUMNS = list(DEPENDENCIES.columns)[len(DEPENDENCIES.key) :]


class Propagation:
    """Passes endings down a pipeline.

    It loops and does not recurse, since a chain may be thousands of tasks long.
    """

    def __init__(self, tx: Transaction) -> None:
        self._tx = tx
        self._joins: dict[str, Join | None] = {}
        self._ended: list[tuple[str, int]] = []  # Ended jobs, for which others may have waited.

    def run(self) -> None:
        tx = self._tx
        while tx.followed or tx.followers_to_review or tx.ended_jobs or self._close_overtaken():
            self._note_ended_jobs()
            self._pass_on()
            reviews, tx.followers_to_review = tx.followers_to_review, {}
            for task_id, has_ended in reviews.items():
                if join := self._join(task_id):
                    join.review(has_ended=has_ended)
        self._wake_waiters()
        if waiting := [join for join in self._joins.values() if join and join.to_release]:
            tx.write()
            for join in waiting:
                join.release()
        tx.followed.clear()

    def _join(self, task_id: str) -> Join | None:
        task = self._tx.task(task_id)
        if task_id not in self._joins:
            self._joins[task_id] = join_of(self._tx, task)
        return self._joins[task_id]

    def _close_overtaken(self) -> bool:
        """Close the sets of inputs that later runs have overtaken.

        Return `True` as soon as a task misses a time, because its followers must hear of that
        first.
        """
        for task_id in [id for id, join in self._joins.items() if join and join.to_close]:
            if join := self._join(task_id):
                matching.close_overtaken(join)
            if self._tx.endings:
                return True
        return False

    def _note_ended_jobs(self) -> None:
        ended, self._tx.ended_jobs = self._tx.ended_jobs, []
        for task, job in ended:
            if task.followed:
                self._ended.append((task.id, job.number))
            if not task.one_shot and (join := self._join(task.id)):
                join.release_inputs(job)

    def _pass_on(self) -> None:
        tx = self._tx
        changed, tx.followed = list(tx.followed), {}
        endings: dict[str, list[Ending]] = {}
        for ending in tx.endings:
            endings.setdefault(ending.task_id, []).append(ending)
        tx.endings = []
        updates: list[tuple[DependencyRow, DependencyRow]] = []
        for ids in in_chunks(changed):
            for old in tx.session.select(DEPENDENCIES, "upstream IN ?", ids):
                upstream = tx.peek(old.upstream)
                assert upstream is not None
                update = _with_one_shot if old.once else _with_repeating
                new = update(tx, old, upstream, endings.get(old.upstream, []))
                if new != old or old.upstream in endings:
                    updates.append((old, new))
        tx.lock(new.follower for _, new in updates)
        # A follower may have been linked anew before it was locked.
        updates = [
            (old, new)
            for old, new in updates
            if (follower := tx.peek(new.follower)) and follower.join_id == new.join_id
        ]
        tx.session.update(
            DEPENDENCIES, _VALUE_COLUMNS, [astuple(new) for old, new in updates if new != old]
        )
        for old, new in updates:
            if new.once:
                ended = new.upstream in endings and new.state != Upstream.PENDING
                tx.followers_to_review[new.follower] = (
                    tx.followers_to_review.get(new.follower, False) or ended
                )
            elif join := self._join(new.follower):
                self._notify_follower(join, old, new, endings.get(new.upstream, []))

    def _notify_follower(
        self, join: Join, old: DependencyRow, new: DependencyRow, endings: list[Ending]
    ) -> None:
        for ending in endings:
            matching.record_input(join, ending)
        if new != old and new.state == Upstream.ABSENT and not matching.try_unmatched(join):
            upstream = self._tx.peek(new.upstream)
            if upstream and (gone := absence_of(upstream)) and not (join.always or endings):
                # Otherwise nothing would say why the follower has stopped.
                join.skip(self._tx.now, gone)
        join.skip_for_one_shots()

    def _wake_waiters(self) -> None:
        """Reconsider the waiting jobs that were blocked by a job which has now ended."""
        if not self._ended:
            return
        tx, ended = self._tx, set(self._ended)
        sql = "SELECT task_id, waits_for, waits_for_job FROM actors_jobs WHERE waits_for IN ?"
        waiters = [
            waiter
            for first in range(0, len(self._ended), 1000)
            for part in [self._ended[first : first + 1000]]
            for waiter in tx.session.fetch(
                f"{sql} AND waits_for_job IN ? {tx.session.latest}",
                *(sorted(set(column)) for column in zip(*part, strict=True)),
            )
            if tuple(waiter[1:]) in ended
        ]
        tx.lock(task_id for task_id, *_ in waiters)
        for task_id, *blocker in set(map(tuple, waiters)):
            if join := self._join(task_id):
                where = "waits_for = ? AND waits_for_job = ?"
                for job in tx.find_jobs(join.task, Stage.WAITING, where, *blocker):
                    job.waits_for = job.waits_for_job = None
                    join.to_release[job.number] = job


def _with_one_shot(
    tx: Transaction, dependency: DependencyRow, upstream: TaskRow, endings: list[Ending]
) -> DependencyRow:
    """Return the dependency as it is after these endings of its one-shot upstream."""
    if endings:
        _, _, cause, result, _ = endings[-1]
        state = Upstream.SUCCEEDED if cause is None else Upstream.FAILED
        if cause is not None and dependency.result is not None:
            # Keep an earlier success's result: a job that it made may not have started yet.
            join = join_of(tx, tx.peek(dependency.follower))
            result = None if join and join.always else dependency.result
        dependency = replace(dependency, state=state, cause=cause, result=result)
    if gone := absence_of(upstream):
        if dependency.state == Upstream.PENDING:
            return replace(dependency, state=Upstream.FAILED, cause=gone)
    elif upstream.one_shot and is_pending(tx, upstream):
        # The last result is kept for a job of the follower that has yet to start.
        return replace(dependency, state=Upstream.PENDING, cause=None)
    return dependency


def _with_repeating(
    tx: Transaction, dependency: DependencyRow, upstream: TaskRow, endings: list[Ending]
) -> DependencyRow:
    """Return the dependency as it is after these endings of its repeating upstream."""

    def absent(cause: str | None, since: int | None, until: int | None) -> DependencyRow:
        state = Upstream.PRESENT if cause is None else Upstream.ABSENT
        return replace(dependency, state=state, cause=cause, absent_from=since, absent_until=until)

    if gone := absence_of(upstream):
        return absent(gone, ALWAYS, NEVER)
    if jobs.is_exhausted(tx, upstream):
        return absent(f"{upstream.id!r} has no more runs", ALWAYS, NEVER)
    if spans := [each for each in endings if each.until is not None]:
        return absent(spans[-1].cause, spans[-1].due, spans[-1].until)
    return absent(None, None, None) if dependency.absent_until == NEVER else dependency
