"""The zone in which a command is told the time of its job."""

from datetime import datetime
from zoneinfo import ZoneInfo

import trio

from actors._errors import StoreError, UnknownTask
from actors._run.host import Host
from actors._schedules import After, OnDemand, Schedule
from actors._values import TICK, zone

MOST_TASKS_TO_READ = 100
STORE_PAUSE = 1


async def local_time(host: Host, schedule: Schedule, due: datetime) -> datetime:
    """`After` has the zone of what it follows, so that a night's steps agree on the date.

    A schedule with no zone has the machine's.
    """
    ahead: list[str] = []
    for _ in range(MOST_TASKS_TO_READ):
        if isinstance(schedule, After):
            ahead += reversed(schedule.ids[:MOST_TASKS_TO_READ])
        elif own := _zone_at(schedule, due):
            return due.astimezone(own)
        if not ahead:
            break
        schedule = await _schedule_of(host, ahead.pop())
    return due.astimezone(zone(None))


def _zone_at(schedule: Schedule, due: datetime) -> ZoneInfo | None:
    """Of several, that of the part which fires then."""
    parts = [part for part in schedule._parts() if part._zone()]
    if len({part._zone() for part in parts}) > 1:
        parts.sort(key=lambda part: part.next_after(due - TICK) != due)
    return parts[0]._zone() if parts else None


async def _schedule_of(host: Host, task_id: str) -> Schedule:
    while True:
        try:
            schedule: Schedule = (await host.scheduler().get(task_id)).schedule
            return schedule
        except UnknownTask:
            return OnDemand()
        except StoreError:  # to fail would lose the run, and to guess could name the wrong day
            await trio.sleep(STORE_PAUSE)
