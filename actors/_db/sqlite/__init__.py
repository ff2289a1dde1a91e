"""SQLite: a file, the store in memory, and a caller's connection."""
