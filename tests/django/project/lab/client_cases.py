"""For `manage.py test`, on any Django."""

import contextlib
import io

from django.core.management import call_command
from django.db import transaction
from django.test import SimpleTestCase, TestCase, TransactionTestCase

from actors import Once
from actors._api.running_due import run_due
from actors.django import client
from lab import tasks
from lab.models import Note, notes


class InATest(TestCase):
    def test_plain_and_async_tasks_share_its_transaction(self):
        Note.objects.create(text="before")
        plain, awaited = client.submit(tasks.write, "a"), client.submit(tasks.write_async, "b")
        assert [run.error for run in run_due(client)] == [None, None]
        assert (plain.result(), awaited.result()) == ("a", "b")
        assert notes() == ["a", "b", "before"]

    def test_a_flow_of_weeks_plays_in_one_call(self):
        handle = client.submit(tasks.write_weekly)
        assert [run.error for run in run_due(client, "30d")] == [None, None]
        assert (handle.result(), notes()) == ("third", ["first", "second", "third"])

    def test_a_savepoint_takes_its_tasks_along(self):
        client.submit(tasks.write, "kept")
        with contextlib.suppress(KeyError), transaction.atomic():
            client.submit(tasks.write, "undone")
            raise KeyError
        assert [task.data for task in client.tasks()] == [{"text": "kept"}]


class WithCommits(TransactionTestCase):
    def test_a_rollback_takes_its_tasks_along(self):
        with contextlib.suppress(KeyError), transaction.atomic():
            client.submit(tasks.write, "undone")
            raise KeyError
        assert not client.tasks()

    def test_flush_empties_the_store_and_dumpdata_leaves_it_out(self):
        client.submit(tasks.write, "done")
        run_due(client)
        client.add(tasks.nightly, Once(after="1h"))
        client.pause_group("default")
        call_command("dumpdata", "--all", "trio_actors", stdout=(dump := io.StringIO()))
        assert dump.getvalue().strip() == "[]"

        call_command("flush", interactive=False, verbosity=0)
        assert [*client.tasks(), *client.history(), *client.groups()] == []
        client.submit(tasks.write, "again")
        run_due(client)
        assert notes() == ["again"]


class WithoutADatabase(SimpleTestCase):
    def test_the_client_is_refused(self):
        with self.assertRaisesMessage(AssertionError, "not allowed in SimpleTestCase"):
            client.tasks()
