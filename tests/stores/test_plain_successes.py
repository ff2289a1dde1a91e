"""A plain success is recorded in SQL, and any other by the rules. Both must write the same."""

import pytest

from actors import Every, Once
from actors._db.tables import ATTEMPTS, JOBS, TASKS
from actors._engine.finishing import Finish
from tests.scheduler.helpers import noop


@pytest.mark.parametrize("schedule", [Once(), Every("1h")], ids=["once", "repeating"])
@pytest.mark.parametrize("keep_result", [False, True])
async def test_sql_and_the_rules_leave_the_same_rows(lab, monkeypatch, schedule, keep_result):
    def as_success(finish, as_success=Finish.as_success):
        in_sql.append(success := finish.task_id == "sql" and as_success(finish))
        return success or None

    def rows_of(task_id):
        def select(session):
            return [
                {name: getattr(row, name) for name in table.columns.keys() - own}
                for table in (TASKS, JOBS, ATTEMPTS)
                for row in session.select(
                    table, f"{'id' if table is TASKS else 'task_id'} = ?", task_id
                )
            ]

        return scheduler._store.database.read(select)

    in_sql, own = [], {"id", "task_id", "added", "search"}
    monkeypatch.setattr(Finish, "as_success", as_success)
    async with lab.open() as scheduler:
        for task_id in ("sql", "rules"):
            await scheduler.add(noop, schedule, id=task_id, keep_result=keep_result)
        for task_id in ("sql", "rules"):
            await lab.event("succeeded", task_id)
        assert any(in_sql)
        assert rows_of("sql") == rows_of("rules")
