"""A cron expression is refused with `ValueError`, or makes a schedule that works in every way."""

import zlib
from datetime import timedelta

from actors import Cron
from actors._codec.schedule import dump_schedule, load_schedule
from tests.schedules.helpers import CHANGING, clock_changes, occurrences

SEEDS = [
    "30 2 * * *",
    "*/15 9-17/2 1,15 JAN-jun MON-FRI",
    "5/15 22-2 L,L-3,15W,LW,L-3W * ?",
    "0 0 13 * FRIL,5#3,SUNDAY",
    "0 0 30 2 *",
    "*/7 * * */2 * 7",
    "0 /5 2 ? DECEMBER L 2030-2040/3,9999",
    "@weekly",
    "0 0 * * * backup --all",
]
# An hour before each change of the clocks, in zones whose changes are unusual.
STARTS = [(tz, hour - timedelta(hours=1)) for tz in CHANGING for hour in clock_changes(tz)]


def check(data):
    tz, start = STARTS[zlib.crc32(data) % len(STARTS)]
    for dialect in ("unix", "quartz"):
        try:
            cron = Cron(data.decode(errors="replace"), tz, dialect=dialect)
        except ValueError as error:
            message = str(error)
        else:
            check_schedule(cron, start)
            continue
        assert message.startswith("bad cron expression"), message
        assert "int()" not in message, message


def check_schedule(cron, start):
    times = occurrences(cron, start, 4)  # This asserts that they increase.
    for time in times:
        assert cron.next_after(time - timedelta(microseconds=1)) == time
    description = str(cron)
    assert description[0].isalpha(), description
    assert not any(word in description for word in ("None", "rror", "{", "  ", ", ,")), description
    assert eval(repr(cron)) == cron
    stored = load_schedule(dump_schedule(cron))
    assert stored == cron
    assert occurrences(stored, start, 4) == times
