"""The node's side of tasks in processes: for one run, or kept warm in a pool."""
