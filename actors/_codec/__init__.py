"""Rows, definitions, schedules and users' values as the text that stores keep."""
