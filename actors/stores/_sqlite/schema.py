"""The tables on SQLite."""

from actors.stores._sql.migration import Schema, index_for_pulling, widen_search
from actors.stores._sql.tasks import NEVER

_FORMAT_1 = f"""
CREATE TABLE actors_meta (format INTEGER NOT NULL, revision BIGINT NOT NULL);
INSERT INTO actors_meta VALUES (0, 0);

CREATE TABLE actors_tasks (
    id TEXT PRIMARY KEY NOT NULL,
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
    number INTEGER PRIMARY KEY,
    task_id TEXT NOT NULL,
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

_FORMAT_2_COLUMNS = """
DROP INDEX actors_tasks_by_time;
DROP INDEX actors_tasks_by_rank;
DROP INDEX actors_tasks_by_group;
ALTER TABLE actors_runs ADD COLUMN run_key TEXT;
ALTER TABLE actors_tasks ADD COLUMN lane BIGINT;
ALTER TABLE actors_tasks ADD COLUMN parked TEXT;
ALTER TABLE actors_tasks ADD COLUMN advance_at BIGINT;
ALTER TABLE actors_tasks ADD COLUMN manual_at BIGINT
"""

# Most of these leave out the common case, so that a plain run has few of them to update.
_FORMAT_2_INDEXES = f"""
CREATE INDEX actors_tasks_by_lane ON actors_tasks (lane, available_at, added)
    WHERE lane IS NOT NULL;
CREATE INDEX actors_tasks_by_time ON actors_tasks (available_at, added)
    WHERE available_at <> {NEVER};
CREATE INDEX actors_tasks_by_rank ON actors_tasks (priority DESC, available_at, added)
    WHERE priority <> 0 AND available_at <> {NEVER};
CREATE INDEX actors_tasks_to_advance ON actors_tasks (advance_at) WHERE advance_at IS NOT NULL;
CREATE INDEX actors_tasks_parked ON actors_tasks (parked) WHERE parked IS NOT NULL;
CREATE INDEX actors_tasks_manual ON actors_tasks (manual_at) WHERE manual_at IS NOT NULL;
CREATE INDEX actors_tasks_by_group ON actors_tasks (task_group, id) WHERE task_group <> 'default'
"""

# A node of format 1 gives no `format`. So its check-ins fail, and it gives up its runs.
_FORMAT_2_NODES = """
CREATE TABLE actors_nodes_1 AS SELECT * FROM actors_nodes;
DROP TABLE actors_nodes;
CREATE TABLE actors_nodes (
    identity TEXT PRIMARY KEY NOT NULL,
    name TEXT NOT NULL,
    started_at BIGINT NOT NULL,
    last_seen BIGINT NOT NULL,
    expires_at BIGINT NOT NULL,
    lacks TEXT NOT NULL,
    only_groups TEXT,
    except_groups TEXT,
    format INTEGER NOT NULL
);
INSERT INTO actors_nodes SELECT *, NULL, NULL, 1 FROM actors_nodes_1;
DROP TABLE actors_nodes_1
"""

SCHEMA = Schema(
    _FORMAT_1.split(";"),
    [
        *_FORMAT_2_COLUMNS.split(";"),
        index_for_pulling,
        widen_search,
        *_FORMAT_2_INDEXES.split(";"),
        *_FORMAT_2_NODES.split(";"),
    ],
)
