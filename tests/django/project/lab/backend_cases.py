"""For `manage.py test`, on Django 6."""

import contextlib
from datetime import datetime, timedelta

from asgiref.sync import sync_to_async
from django.core import checks
from django.db import transaction
from django.tasks import default_task_backend, signals
from django.tasks.exceptions import InvalidTask, TaskResultDoesNotExist, TaskResultMismatch
from django.test import TestCase, override_settings
from django.utils import timezone
from freezegun import freeze_time

import actors
from actors._api.running_due import run_due
from actors.django import Backend, client
from lab import jobs, tasks
from lab.models import notes


def finished(result, until=None):
    run_due(client, until)
    result.refresh()
    return result


class Results(TestCase):
    def test_a_success(self):
        result = jobs.write.enqueue("a")
        assert (result.status, result.attempts, result.started_at) == ("READY", 0, None)
        assert jobs.write.get_result(result.id) == result
        assert len(result.id) < 64
        assert client.get(result.id).task == "lab.jobs:write"

        assert finished(result).status == "SUCCESSFUL"
        assert (result.return_value, result.attempts, result.errors) == ("a", 1, [])
        assert result.started_at == result.last_attempted_at <= result.finished_at
        assert notes() == ["a"]

    @override_settings(ACTORS={"carry": ["lab.jobs.request_id"]})
    def test_a_carried_variable_travels_with_enqueue(self):
        token = jobs.request_id.set("7f3a")
        carried = jobs.see_request.enqueue()
        jobs.request_id.reset(token)
        assert finished(carried).return_value == "7f3a"
        assert finished(jobs.see_request.enqueue()).return_value is None

    def test_a_call_comes_back_as_it_was_made(self):
        result = finished(jobs.echo.enqueue((1,), {2: b"x"}, 3, more=4))
        assert result.return_value == [[1], {"2": "x"}, [3], {"more": 4}]
        stored = jobs.echo.get_result(result.id)
        assert (stored.args, stored.kwargs) == ([[1], {"2": "x"}, 3], {"more": 4})
        assert finished(jobs.positional.enqueue(1, a=2)).return_value == [1, {"a": 2}]

    def test_retries_and_the_context(self):
        result = finished(jobs.flaky.enqueue(2))
        assert (result.status, result.attempts, result.finished_at) == ("READY", 1, None)
        assert finished(result, "1h").return_value == [result.id, "RUNNING", 2]
        assert result.attempts == 3
        assert [error.exception_class for error in result.errors] == [jobs.Broken] * 2

    def test_while_it_runs(self):
        assert finished(jobs.look_at_itself.enqueue()).return_value == ["RUNNING", True, 1]

    def test_failures(self):
        for task, kind in [
            (jobs.fail_async, ValueError),
            (jobs.hang, actors.TaskTimeout),
            (jobs.unstorable, actors.ActorsError),
        ]:
            result = finished(task.enqueue(), "1h")
            assert result.status == "FAILED"
            [error] = result.errors
            assert issubclass(error.exception_class, kind)
            assert error.exception_class.__name__ in error.traceback

    def test_an_interrupted_task_has_failed(self):
        client.interrupt((result := finished(jobs.flaky.enqueue(1))).id)
        assert finished(result, "1h").status == "FAILED"

    def test_unknown_results(self):
        cancelled = jobs.write.enqueue("a").id
        client.cancel(cancelled)
        for id in ["nothing", "", "\0", 7, cancelled, client.submit(tasks.write, "a").id]:
            with self.assertRaises(TaskResultDoesNotExist):
                default_task_backend.get_result(id)
        with self.assertRaises(TaskResultMismatch):
            jobs.echo.get_result(jobs.write.enqueue("a").id)

    async def test_the_async_methods(self):
        result = await jobs.write_async.aenqueue("a")
        await sync_to_async(run_due)(client)
        await result.arefresh()
        assert result.return_value == "a"
        assert await jobs.write_async.aget_result(result.id) == result


class Options(TestCase):
    def test_priorities_and_queues(self):
        low = jobs.urgent.using(priority=-1, queue_name="default").enqueue()
        usual, high = jobs.echo.enqueue(), jobs.urgent.enqueue()
        assert [client.get(each.id).group for each in (low, high)] == ["default", "mail"]
        assert jobs.urgent.get_result(low.id).task == low.task
        assert [run.task_id for run in run_due(client)] == [high.id, usual.id, low.id]

    def test_deferring(self):
        for use_tz in (True, False):
            with override_settings(USE_TZ=use_tz):
                later = timezone.now() + timedelta(hours=1)
                result = jobs.echo.using(run_after=later).enqueue()
                assert jobs.echo.get_result(result.id).task.run_after == later
                assert finished(result, "59m").status == "READY"
                assert finished(result, "61m").started_at == later

    def test_frozen_time(self):
        with freeze_time("2001-01-01") as frozen:
            later = timezone.now() + timedelta(hours=1)
            result = jobs.write_async.using(run_after=later).enqueue("a")
            assert finished(result).status == "READY"
            frozen.tick(timedelta(hours=2))
            assert finished(result).return_value == "a"

    def test_a_limit_sees_positional_arguments(self):
        results = [jobs.limited.enqueue(tenant) for tenant in "aab"]
        assert [finished(each).status for each in results] == ["SUCCESSFUL", "READY", "SUCCESSFUL"]

    def test_the_client_takes_djangos_tasks(self):
        client.add(jobs.write, actors.Every("1h"), data={"text": "hourly"})
        handle = client.submit(jobs.echo, datetime(2030, 1, 1).date())
        run_due(client, "90m")
        assert notes() == ["hourly"]
        assert handle.result()[0].year == 2030

    def test_bad_calls_store_nothing(self):
        with self.assertRaisesMessage(TypeError, "write(): missing a required argument: 'text'"):
            jobs.write.enqueue()
        with self.assertRaisesMessage(TypeError, "Unsupported type"):
            jobs.write.enqueue(object())
        with self.assertRaisesMessage(InvalidTask, "put @task above the def"):
            jobs.misnamed.enqueue()
        assert not client.tasks()

    def test_the_system_checks(self):
        def found(**settings):
            with override_settings(**settings):
                return " ".join(map(str, checks.run_checks(databases=[])))

        assert "Did you mean 'concurrency'" in found(ACTORS={"concurency": 2})
        assert "actors.E001" in found(ACTORS={"store": "redis://x"})
        assert "must be a dict" in found(ACTORS=[])
        backend = {"BACKEND": "actors.django.Backend", "OPTIONS": {"poll": 1}}
        assert "actors.E003" in found(TASKS={"default": backend})
        assert "actors.E002" in found(INSTALLED_APPS=["lab"])


class Signals(TestCase):
    def setUp(self):
        self.heard = []
        for signal in (signals.task_enqueued, signals.task_started, signals.task_finished):
            signal.connect(self.hear, sender=Backend)
            self.addCleanup(signal.disconnect, self.hear, sender=Backend)

    def hear(self, task_result, **_):
        self.heard.append((task_result.status, task_result.attempts, len(task_result.errors)))
        if task_result.status == "SUCCESSFUL":
            raise RuntimeError("a receiver's mistake")

    def test_a_success_is_not_undone_by_a_receiver(self):
        with self.assertLogs("django.dispatch"):
            assert finished(jobs.write_async.enqueue("a")).status == "SUCCESSFUL"
        assert self.heard == [("READY", 0, 0), ("RUNNING", 1, 0), ("SUCCESSFUL", 1, 0)]

    def test_each_attempt_starts_and_the_last_finishes(self):
        with self.assertLogs("django.tasks", "ERROR") as logs:
            finished(jobs.flaky.enqueue(9), "1h")
        started = [("RUNNING", attempt + 1, attempt) for attempt in range(3)]
        assert self.heard == [("READY", 0, 0), *started, ("FAILED", 3, 3)]
        assert [record.exc_info[0] for record in logs.records] == [jobs.Broken]

    def test_a_timeout_finishes(self):
        with self.assertLogs("django.tasks", "ERROR"):
            finished(jobs.hang.enqueue())
        assert self.heard[-1] == ("FAILED", 1, 1)


class Transactions(TestCase):
    def test_a_savepoint(self):
        with contextlib.suppress(KeyError), transaction.atomic():
            result = jobs.write.enqueue("undone")
            raise KeyError
        with self.assertRaises(TaskResultDoesNotExist):
            result.refresh()

    def test_atomic_requests_and_async_views(self):
        self.client.raise_request_exception = False
        statuses = [
            self.client.get(url).status_code for url in ("/sync/a", "/sync/fail", "/async/b")
        ]
        assert statuses == [200, 500, 200]
        run_due(client)
        assert notes() == ["a", "b"]
