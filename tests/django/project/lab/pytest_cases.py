"""For pytest-django."""

import pytest

from actors._api.running_due import run_due
from actors.django import client
from lab import jobs
from lab.models import Note, notes


@pytest.mark.parametrize("database", ["db", "transactional_db"])
@pytest.mark.parametrize("task", [jobs.write, jobs.write_async], ids=["plain", "async"])
def test_tasks_run_in_the_tests_database(request, database, task, django_db_setup):
    request.getfixturevalue(database)
    assert [*client.tasks(), *client.history()] == []
    Note.objects.create(text="before")
    result = task.enqueue("a")
    run_due(client)
    result.refresh()
    assert result.return_value == "a"
    assert notes() == ["a", "before"]


def test_without_the_mark_the_store_is_out_of_reach():
    with pytest.raises(RuntimeError, match="Database access not allowed"):
        jobs.write.enqueue("a")


@pytest.mark.django_db
def test_the_mark():
    jobs.write.enqueue("a")
    assert [run.error for run in run_due(client)] == [None]
