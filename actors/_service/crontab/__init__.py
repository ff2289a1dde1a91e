"""Reading a crontab, by translating its lines into the tables of an actors.toml."""
