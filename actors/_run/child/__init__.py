"""What runs inside a process that a node has started for tasks."""
