"""Tasks in processes of their own: for one run, or kept warm in a pool."""
