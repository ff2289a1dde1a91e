"""What the dashboard needs of a scheduler or a client, beyond their public methods."""
