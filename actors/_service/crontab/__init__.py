"""A user's crontab: what it says, as the tables of an actors.toml."""
