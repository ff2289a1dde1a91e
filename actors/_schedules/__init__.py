"""Schedules and calendars, which say when tasks are due. They use neither trio nor I/O."""

from actors._schedules.calendars import Calendar, Dates, DaysOfWeek, Holidays, Hours
from actors._schedules.cron import Cron
from actors._schedules.once import Once, OnDemand
from actors._schedules.repeating import DailyAt, Every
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
