"""The ways into a scheduler."""
