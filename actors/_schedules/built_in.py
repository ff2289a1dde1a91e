"""Telling built-in schedules from those that run a user's code, which may be slow or raise."""

from actors._schedules.schedule import AnyOf, Filtered


def is_built_in(schedule: object) -> bool:
    if type(schedule) is AnyOf:
        return all(map(is_built_in, schedule.schedules))
    if type(schedule) is Filtered:
        return all(map(is_built_in, (schedule.schedule, *schedule.calendars)))
    return type(schedule).__module__.startswith("actors.")
