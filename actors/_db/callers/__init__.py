"""A caller's own connection, by any driver. No driver is imported here before the caller has."""
