"""The rules that match the runs of repeating tasks, by the times for which they were due.

Each run that ends is an *input* of every follower of its task. A *set* has one input from each of a
follower's upstream tasks. Pruning leaves an input alone until its set is complete or has been
given up, and then until the job for that set is over.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from actors._db.tables import DEPENDENCIES, INPUTS, TASKS, DependencyRow, InputRow, Retention, Row
from actors._engine import jobs
from actors._engine.alerts import AlertKind, raise_alert
from actors._engine.firing import without_spread
from actors._engine.joins import Join, OvertakingRun
from actors._engine.linking import Upstream
from actors._engine.transaction import Ending
from actors._model.enums import Dropped, EventKind
from actors._model.times import ALWAYS, moment
from actors._schedules.triggers import listing

_CLOSE_BATCH = 1000

_TALLY = f"""
SELECT
    (SELECT count(*) FROM actors_dependencies
     WHERE join_id = ? AND state IN ('{Upstream.PRESENT}', '{Upstream.ABSENT}')),
    (SELECT count(*) FROM actors_dependencies WHERE join_id = ? AND state = '{Upstream.ABSENT}'),
    (SELECT min(due) FROM actors_inputs WHERE join_id = ? AND unmatched = TRUE),
    count(*), count(cause)
FROM actors_inputs WHERE join_id = ? AND due BETWEEN ? AND ? AND upstream <> ?
"""

_WITHOUT_PARTNER = f"""
SELECT DISTINCT due FROM actors_inputs AS lone
WHERE join_id = ? AND unmatched = TRUE AND due < ? AND NOT EXISTS (
    SELECT 1 FROM actors_inputs WHERE join_id = lone.join_id AND upstream = ?
    AND due BETWEEN lone.due - ? AND lone.due + ?
)
ORDER BY due LIMIT {_CLOSE_BATCH}
"""


class Mark(Row):
    """An input without its result."""

    due: int
    upstream: str
    cause: str | None
    unmatched: bool = True


class Match(NamedTuple):
    times: dict[str, int]  # The due time of each task's run. Absent tasks are left out.
    cause: str | None  # Why one of the tasks has no success in the set.


def match(
    marks: Collection[Mark], absent: Mapping[str, str], wanted: int, own: Mark, within: int
) -> Match | None:
    """Return the set of `wanted` tasks that the run `own` completes, or `None`.

    Each run in the set is the one of its task that is nearest in time to `own`.
    """
    by_task: dict[str, dict[int, str | None]] = {}
    for mark in marks:
        by_task.setdefault(mark.upstream, {})[mark.due] = mark.cause

    def nearest(task_id: str, due: int) -> int | None:
        near = (time for time in by_task.get(task_id, ()) if abs(time - due) <= within)
        return min(near, key=lambda time: (abs(time - due), time), default=None)

    times = {each: time for each in by_task if (time := nearest(each, own.due)) is not None}
    causes = [by_task[each][time] for each, time in times.items()]
    causes += [cause for each, cause in absent.items() if each not in times]
    if len(causes) < wanted or own.upstream not in times:
        return None
    if max(times.values()) - min(times.values()) > within:
        return None
    if any(nearest(own.upstream, time) != own.due for time in set(times.values())):
        return None  # Another run of this task is a closer match for the others.
    return Match(times, next(filter(None, causes), None))


def record_input(join: Join, ending: Ending) -> None:
    """Record an upstream run as an input, and fire or skip the follower if that decides a set."""
    session, due, within = join.tx.session, ending.due, join.within
    [(wanted, absent, oldest, others, failed)] = session.fetch(
        f"{_TALLY} {session.latest}", *[join.id] * 4, due - within, due + within, ending.task_id
    )
    result = ending.result
    if ending.cause is not None and not join.always:
        # Keep an earlier success's result: a job that it made may not have started yet.
        earlier = session.get(INPUTS, [(join.id, due, ending.task_id)])
        result = earlier[0].result if earlier else None
    if wanted > 1 or result is not None or join.task.ended or join.task.numbered:
        session.delete(INPUTS, [(join.id, due, ending.task_id)])
    if wanted > 1 or result is not None:
        row = InputRow(join.id, due, ending.task_id, join.tx.now, ending.cause, result)
        session.insert(INPUTS, [row])
    # With `within`, the skip waits for the set, whose time is what further followers expect.
    if ending.cause is not None and not (join.always or failed or (within and wanted > 1)):
        join.skip(due, ending.cause)
    own = Mark(due, ending.task_id, ending.cause)
    if wanted == 1:
        _on_complete(join, Match({own.upstream: due}, own.cause), skipped=True)
        return
    complete = others + absent + 1 >= wanted and _try_set(join, own)
    if oldest is not None and oldest < due - within:
        join.to_close.append(OvertakingRun(complete, due, own.upstream, oldest))


def close_overtaken(join: Join) -> None:
    """Give up on the unmatched inputs that later runs have overtaken.

    Call this only after all endings have been passed on, or it would miss jobs that are about to be
    made.
    """
    runs, join.to_close = join.to_close, []
    for run in sorted(runs, key=lambda run: not run.completes):
        (_close_surplus if run.completes else _close_missed)(join, run)


def try_unmatched(join: Join) -> bool:
    """Match the unmatched inputs again, after an upstream task has become absent.

    Return whether that has completed a set.
    """
    source = "actors_inputs WHERE join_id = ? AND unmatched = TRUE ORDER BY due"
    completed, until = False, ALWAYS
    for mark in join.tx.session.rows(Mark, f"{source} {join.tx.session.latest}", join.id):
        if mark.due > until and _try_set(join, mark):
            completed, until = True, mark.due + join.within
    return completed


def _marks_near(join: Join, due: int, reach: int) -> list[Mark]:
    source = f"actors_inputs WHERE join_id = ? AND due BETWEEN ? AND ? {join.tx.session.latest}"
    return join.tx.session.rows(Mark, source, join.id, due - reach, due + reach)


def _repeating_dependencies(join: Join) -> list[DependencyRow]:
    return [each for each in join.tx.session.get(DEPENDENCIES, [(join.id,)]) if not each.once]


def _try_set(join: Join, own: Mark) -> bool:
    dependencies, marks = _repeating_dependencies(join), _marks_near(join, own.due, 2 * join.within)
    absent = {
        each.upstream: each.cause or ""
        for each in dependencies
        if each.absent_from is not None and each.absent_from <= own.due <= (each.absent_until or 0)
    }
    if (found := match(marks, absent, len(dependencies), own, join.within)) is None:
        return False
    failed = (mark for mark in marks if mark.cause and found.times.get(mark.upstream) == mark.due)
    skipped = any(not (join.within and mark.unmatched) for mark in failed)
    _on_complete(join, found, skipped=skipped)
    return True


def _on_complete(join: Join, found: Match, *, skipped: bool) -> None:
    """Fire or skip the follower for a complete set.

    `skipped` means that a failed run in the set has already made the follower skip.
    """
    due, times = max(found.times.values()), found.times
    if found.cause is not None and not join.always:
        retention = Retention.KEEP_FAILED  # The rest of the set waits for a repair.
        if not skipped:
            join.skip(due, found.cause)
    else:
        fired = join.fire(due, times if len(set(times.values())) > 1 else None)
        retention = Retention.NEEDED if fired else Retention.KEEP
    rows = [(join.id, time, each, False, retention, join.tx.now) for each, time in times.items()]
    join.tx.session.update(INPUTS, ["unmatched", "retention", "changed_at"], rows)


def _is_idle(join: Join, since: int, until: int) -> bool:
    """Whether no task above the follower has a job for a time in this span."""
    join.tx.write()
    return join.unfinished(join.ancestors[False], since, until) is None


def _close_surplus(join: Join, own: OvertakingRun) -> None:
    """Close the unmatched inputs before a complete set.

    They come from a task that runs more often than the others.
    """
    if _is_idle(join, own.oldest - join.reach, (before := own.due - join.within) - 1):
        _close(join, Retention.KEEP, "due < ?", before)


def _close_missed(join: Join, own: OvertakingRun) -> None:
    """Record as missed the earlier sets for which this run's task has no run."""
    tx, within = join.tx, join.within
    if not _is_idle(join, own.oldest - join.reach, own.due + within) or _expects_more(
        join, own.due
    ):
        return
    found = tx.session.fetch(
        _WITHOUT_PARTNER, join.id, own.due - within, own.upstream, within, within
    )
    recorded = ALWAYS
    for due in (times := [due for (due,) in found]):
        marks = _marks_near(join, due, within)
        if due > recorded + within:
            recorded = due
            if (cause := next((mark.cause for mark in marks if mark.cause), None)) is None:
                _miss(join, due, own.upstream, [mark.upstream for mark in marks])
            elif within:
                join.skip(due, cause)
    if times:
        _close(join, Retention.KEEP_FAILED, "due IN ?", times)


def _expects_more(join: Join, due: int) -> bool:
    """Whether a task above the follower may yet run for this time."""
    tx = join.tx
    ended = {mark.upstream for mark in _marks_near(join, due, join.within)}
    for task in tx.session.get(TASKS, [(id,) for id in join.ancestors[False] if id not in ended]):
        if task.next_at is None:
            if task.open_ended and task.join_id is None:
                return True
        elif without_spread(task, tx.schedule(task), task.next_at) <= due + join.within:
            return True
    return False


def _miss(join: Join, due: int, lacking: str, present: Sequence[str]) -> None:
    tx, task = join.tx, join.task
    why = (
        f"{listing(sorted(set(present)))} ran for {moment(due):%Y-%m-%d %H:%M:%S} UTC, but "
        f"{lacking!r} has no run that was due close enough to that: see `within` of After"
    )
    tx.tell(EventKind.MISSED, task, due)
    jobs.drop_times(tx, task, due, Dropped.MISSED, why)
    raise_alert(tx, task, AlertKind.MISSED, why)


def _close(join: Join, retention: int, condition: str, value: object) -> None:
    join.tx.session.execute(
        "UPDATE actors_inputs SET unmatched = FALSE, retention = ?, changed_at = ? "
        f"WHERE join_id = ? AND unmatched = TRUE AND {condition}",
        *(retention, join.tx.now, join.id, value),
    )
