"""Why a task starts nothing. A group's pause is no hold: it is one row, which claims consult."""

from actors._db.tables import JobRow, TaskRow


class Hold:
    """Flags, each of which is lifted apart from the others."""

    PAUSED = 1
    DISABLED = 2
    SUSPENDED = 4
    RETIRED = 8
    REMOVED = 16  # The row stays for the task's history and its followers, until it is pruned.

    GONE = RETIRED | REMOVED


def add_hold(task: TaskRow, hold: int) -> None:
    if not task.holds & hold:
        task.holds |= hold
        task.hold_count += 1  # What was asked for under the earlier holds does not pass this one.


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
    if job.stopping:  # All that is left to do is the replay that finds its undos.
        return True
    return not task.holds or (job.past_hold == task.hold_count and not task.holds & Hold.GONE)
