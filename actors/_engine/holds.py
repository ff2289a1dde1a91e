"""The holds that keep a task from starting jobs.

A group's pause is not a hold: it is one row, which claims consult.
"""

from actors._db.tables import JobRow, TaskRow


class Hold:
    """The bits of `TaskRow.holds`. Each is set and cleared independently."""

    PAUSED = 1
    DISABLED = 2
    SUSPENDED = 4
    RETIRED = 8
    REMOVED = 16  # The row stays for the task's history and its followers, until it is pruned.

    GONE = RETIRED | REMOVED


def add_hold(task: TaskRow, hold: int) -> None:
    if not task.holds & hold:
        task.holds |= hold
        task.hold_count += 1  # A job that was allowed past the earlier holds must stop at this one.


def remove_holds(task: TaskRow, holds: int, now: int) -> None:
    if not task.holds & holds:
        return
    task.holds &= ~holds
    if holds & Hold.PAUSED:
        task.paused_until = None
    if holds & Hold.SUSPENDED:
        task.losses, task.suspended_by = 0, None
    if not task.holds:
        task.resumed_at = now  # A node drops the times that have passed meanwhile.


def passes_holds(task: TaskRow, job: JobRow) -> bool:
    """Whether the job may start despite its task's holds, as one from `run_now` may."""
    if job.stopping:  # The job only has to be replayed to collect its undos.
        return True
    return not task.holds or (job.past_hold == task.hold_count and not task.holds & Hold.GONE)
