"""Whether a schedule has code of the user's in it."""

from actors._schedules.filtered import Filtered
from actors._schedules.union import AnyOf


def is_built_in(schedule: object) -> bool:
    if type(schedule) is AnyOf:
        return all(map(is_built_in, schedule.schedules))
    if type(schedule) is Filtered:
        return all(map(is_built_in, (schedule.schedule, *schedule.calendars)))
    return type(schedule).__module__.startswith("actors.")
