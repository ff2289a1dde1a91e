"""Finding the tasks that come after others whose times never match."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime, timedelta

from actors import After, Once, Schedule, TaskInfo
from actors._schedules.built_in import is_built_in
from actors._schedules.search import following
from actors._values import TICK

LEAPS = 2000
"""Two schedules that have not met after this many leaps past each other are taken never to."""


def joins_that_never_fire(tasks: Sequence[TaskInfo]) -> Iterator[str]:
    schedules, now = {task.id: task.schedule for task in tasks}, datetime.now(UTC)
    for task in tasks:
        if isinstance(join := task.schedule, After) and not join.always:
            known = {each: times for each in join.ids if (times := _times(each, schedules, now))}
            for one, other in itertools.combinations(known, 2):
                if _never_meet(known[one], known[other], join.within, now):
                    gap = f"within {join.within} of each other" if join.within else "at one time"
                    yield (
                        f"the task {task.id!r} would never run: {one!r} and {other!r} are never "
                        f"due {gap}. Set within to how far apart their times may be"
                    )
                    break


def _times(task_id: str, schedules: Mapping[str, Schedule], now: datetime) -> Schedule | None:
    """The times that the task's runs are for, if they repeat and can be known beforehand."""
    schedule = schedules.get(task_id)
    while isinstance(schedule, After) and len(schedule.ids) == 1:
        schedule = schedules.get(schedule.ids[0])
    if schedule is None or isinstance(schedule, Once | After) or not is_built_in(schedule):
        return None
    if getattr(schedule, "spread", None) is True:  # Its times depend on its task's id.
        return schedule._anchored(now, task_id)
    return schedule._anchored(now, "")  # Runs are matched by their times without a delay.


def _never_meet(one: Schedule, other: Schedule, within: timedelta, since: datetime) -> bool:
    for _ in range(LEAPS):
        if (first := following(one, since)) is None:
            return False
        if (nearest := following(other, first - within - TICK)) is None:
            return False
        if nearest <= first + within:
            return False
        since = nearest - within - TICK
    return True
