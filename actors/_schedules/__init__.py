"""When tasks are due. Pure: no trio, no I/O."""

from actors._schedules.calendar import Calendar
from actors._schedules.calendars import Dates, DaysOfWeek, Hours
from actors._schedules.cron import Cron
from actors._schedules.daily import DailyAt
from actors._schedules.every import Every
from actors._schedules.once import Once, OnDemand
from actors._schedules.public_holidays import Holidays
from actors._schedules.schedule import Schedule
from actors._schedules.triggers import After, OnMail

__all__ = [
    "After",
    "Calendar",
    "Cron",
    "DailyAt",
    "Dates",
    "DaysOfWeek",
    "Every",
    "Holidays",
    "Hours",
    "OnDemand",
    "OnMail",
    "Once",
    "Schedule",
]
