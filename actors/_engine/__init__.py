"""The rules for tasks and their jobs, and the transactions that apply them. No trio."""
