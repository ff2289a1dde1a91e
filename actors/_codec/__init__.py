"""Converting definitions, schedules and users' values to the text that stores keep, and back."""
