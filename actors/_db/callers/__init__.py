"""Using a caller's own connection, of any driver. No driver is imported unless the caller has."""
