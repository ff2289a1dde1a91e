"""The keys of actors.toml and the JSON form of reports, which the command and the routes share."""
