"""What users write: tasks, their options, and the context of a run."""
