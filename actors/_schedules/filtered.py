"""`Filtered`, at the path from which `_formats` imports it."""

from actors._schedules.schedule import Filtered as Filtered
