"""The tables, as the steps that lead from an empty database to today's format.

A released step is never edited. A new format is one more step.
"""

from actors._errors import StoreError
from actors.stores._sql.session import Session

NEVER = 253402300799999999
"""The `available_at` of a task that is paused, running or waits for `run_now`."""

_FORMAT_1 = f"""
CREATE TABLE actors_meta (format INTEGER NOT NULL, revision BIGINT NOT NULL);
INSERT INTO actors_meta VALUES (0, 0);

CREATE TABLE actors_tasks (
    id {{bytewise_text}} PRIMARY KEY NOT NULL,
    added BIGINT NOT NULL,
    phase TEXT NOT NULL,
    available_at BIGINT,
    prunable_at BIGINT,
    failures INTEGER NOT NULL,
    priority INTEGER NOT NULL,
    task_group TEXT NOT NULL,
    app TEXT,
    code TEXT NOT NULL,
    search TEXT NOT NULL,
    progress TEXT NOT NULL,
    schedule TEXT NOT NULL,
    definition TEXT NOT NULL,
    data TEXT,
    state TEXT
);
CREATE INDEX actors_tasks_by_time ON actors_tasks (available_at) WHERE available_at IS NOT NULL;
CREATE INDEX actors_tasks_by_rank ON actors_tasks (priority DESC, available_at, added)
    WHERE available_at < {NEVER};
CREATE INDEX actors_tasks_by_phase ON actors_tasks (phase, id);
CREATE INDEX actors_tasks_by_group ON actors_tasks (task_group, id);
CREATE INDEX actors_tasks_failing ON actors_tasks (id) WHERE failures > 0;
CREATE INDEX actors_tasks_by_app ON actors_tasks (app) WHERE app IS NOT NULL;
CREATE INDEX actors_tasks_to_prune ON actors_tasks (prunable_at) WHERE prunable_at IS NOT NULL;

CREATE TABLE actors_runs (
    number {{counter}},
    task_id {{bytewise_text}} NOT NULL,
    scheduled_for BIGINT NOT NULL,
    attempt INTEGER NOT NULL,
    started_at BIGINT NOT NULL,
    finished_at BIGINT NOT NULL,
    outcome TEXT NOT NULL,
    node TEXT NOT NULL,
    expired INTEGER NOT NULL DEFAULT 0,
    error TEXT,
    traceback TEXT,
    output TEXT
);
CREATE INDEX actors_runs_by_task ON actors_runs (task_id, number);
CREATE INDEX actors_runs_by_outcome ON actors_runs (outcome, number);
CREATE INDEX actors_runs_by_time ON actors_runs (finished_at, outcome) WHERE expired = 0;

CREATE TABLE actors_paused_groups (name TEXT PRIMARY KEY NOT NULL);

CREATE TABLE actors_nodes (
    identity TEXT PRIMARY KEY NOT NULL,
    name TEXT NOT NULL,
    started_at BIGINT NOT NULL,
    last_seen BIGINT NOT NULL,
    expires_at BIGINT NOT NULL,
    lacks TEXT NOT NULL
)
"""

STEPS = [_FORMAT_1]


def stored_format(session: Session, name: str) -> int:
    """0 for a database without our tables. It changes nothing, and refuses a newer format."""
    if not session.has_table("actors_meta"):
        return 0
    match session.fetch("SELECT format FROM actors_meta"):
        case [(int(found),)] if found > 0:
            check_format(found, name)
            return found
    raise StoreError(f"{name} is damaged: its table actors_meta does not say which format it has")


def check_format(found: int, name: str) -> None:
    if found > len(STEPS):
        raise StoreError(
            f"{name} has format {found}, written by a newer version of actors; "
            f"this one reads up to format {len(STEPS)}. Upgrade the package"
        )


def migrate(session: Session, name: str) -> None:
    """Call it in a transaction that keeps other migrations out: it looks at the format again."""
    for step in STEPS[stored_format(session, name) :]:
        for statement in step.format(**session.TYPES).split(";"):
            session.execute(statement)
        session.execute("UPDATE actors_meta SET format = format + 1")
