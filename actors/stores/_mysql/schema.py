"""The tables on MySQL and MariaDB.

All text is UTF-8 in binary columns. So it sorts by code point, and case, accents and trailing
spaces count, whatever the server's character set. Each index of InnoDB ends with the primary key.
"""

from actors.stores._sql.migration import Schema
from actors.stores._sql.session import Session

MAX_ID_BYTES = 3072
"""All that a key can hold."""

_NAME = "VARBINARY(2000)"

_TABLES = {
    # There are no partial indexes. Rank has one on the priority alone, which a run does not change.
    "actors_tasks": f"""
        id VARBINARY({MAX_ID_BYTES}) NOT NULL PRIMARY KEY,
        added BIGINT NOT NULL,
        phase VARBINARY(32) NOT NULL,
        available_at BIGINT,
        prunable_at BIGINT,
        failures INTEGER NOT NULL,
        priority INTEGER NOT NULL,
        task_group {_NAME} NOT NULL,
        app {_NAME},
        code LONGBLOB NOT NULL,
        search LONGBLOB NOT NULL,
        progress LONGBLOB NOT NULL,
        schedule LONGBLOB NOT NULL,
        definition LONGBLOB NOT NULL,
        data LONGBLOB,
        state LONGBLOB,
        lane BIGINT,
        parked VARBINARY(255),
        advance_at BIGINT,
        manual_at BIGINT,
        INDEX by_lane (lane, available_at, added),
        INDEX by_time (available_at, added),
        INDEX by_priority (priority),
        INDEX by_phase (phase),
        INDEX by_group (task_group),
        INDEX by_app (app),
        INDEX failing (failures),
        INDEX parked (parked),
        INDEX to_advance (advance_at),
        INDEX to_run_by_hand (manual_at),
        INDEX to_prune (prunable_at)
    """,
    "actors_runs": f"""
        number BIGINT NOT NULL AUTO_INCREMENT PRIMARY KEY,
        task_id {_NAME} NOT NULL,
        scheduled_for BIGINT NOT NULL,
        attempt INTEGER NOT NULL,
        started_at BIGINT NOT NULL,
        finished_at BIGINT NOT NULL,
        outcome VARBINARY(32) NOT NULL,
        node LONGBLOB NOT NULL,
        expired INTEGER NOT NULL DEFAULT 0,
        error LONGBLOB,
        traceback LONGBLOB,
        output LONGBLOB,
        run_key LONGBLOB,
        INDEX by_task (task_id, number),
        INDEX by_outcome (outcome, number),
        INDEX by_time (expired, finished_at, outcome)
    """,
    "actors_paused_groups": f"name {_NAME} NOT NULL PRIMARY KEY",
    "actors_nodes": f"""
        identity VARBINARY({MAX_ID_BYTES}) NOT NULL PRIMARY KEY,
        name LONGBLOB NOT NULL,
        started_at BIGINT NOT NULL,
        last_seen BIGINT NOT NULL,
        expires_at BIGINT NOT NULL,
        lacks LONGBLOB NOT NULL,
        only_groups LONGBLOB,
        except_groups LONGBLOB,
        format INTEGER NOT NULL
    """,
    "actors_writers": """
        writer BIGINT NOT NULL PRIMARY KEY,
        sender BIGINT NOT NULL,
        last_commit BIGINT NOT NULL,
        last_change BIGINT NOT NULL,
        written_at BIGINT NOT NULL
    """,
    # Rows that are only there to be locked: a named lock would outlast its transaction.
    "actors_locks": "name VARBINARY(32) NOT NULL PRIMARY KEY",
    "actors_meta_draft": "format INTEGER NOT NULL PRIMARY KEY, revision BIGINT NOT NULL",
}

FIRST_FORMAT = 2

SCHEMA = Schema(*[()] * FIRST_FORMAT)
"""DDL commits, so a later step has to bear being cut short and run again."""


def create_tables(session: Session) -> None:
    """Each statement commits and can be repeated. Only the last makes the database a store."""
    for table, columns in _TABLES.items():
        session.execute(
            f"CREATE TABLE IF NOT EXISTS {table} ({columns}) ENGINE = InnoDB ROW_FORMAT = DYNAMIC"
        )
    session.execute("REPLACE INTO actors_locks VALUES ('pulls'), ('counts')")
    session.execute(f"REPLACE INTO actors_meta_draft VALUES ({FIRST_FORMAT}, 0)")
    session.execute("RENAME TABLE actors_meta_draft TO actors_meta")
