"""A run that has ended, in one sentence."""

from actors import RunRecord
from actors._service.output.times import length


def run_summary(run: RunRecord) -> str:
    took = length(run.finished_at - run.started_at)
    return f"{run.task_id} {run.outcome} after {took}" + (f": {run.error}" if run.error else ".")
