import itertools
import json
from datetime import UTC, datetime

from actors import Event, EventKind, Once, TaskSpec
from actors.web._feed import BUFFER, Subscriber
from tests.web.jobs import fail, succeed
from tests.web.site import open_site


def test_events_come_as_they_happen(site):
    with site.stream() as events:
        site.run(fail, "a", data={"message": "two\n\nlines"})
        started, failed = next(events), next(events)
    assert (started["kind"], started["task_id"], started["node"]) == ("started", "a", "here")
    assert (failed["kind"], failed["error"]) == ("failed", "RuntimeError: two\n\nlines")


def test_a_stream_can_be_of_one_task(site):
    with site.stream(task_id="b") as events:
        site.run(succeed, "a")
        site.run(succeed, "b")
        assert next(events)["task_id"] == "b"


def test_the_runs_of_other_nodes_come_once_each(url):
    many = [f"task-{number}" for number in range(120)]  # more than a page of the history
    with open_site(store=url, standby=True) as site, open_site(store=url, node="there") as other:
        other.run(succeed, "before")
        with site.stream() as events:
            other.scheduler.add_many(TaskSpec(succeed, Once(), id=id) for id in many)
            heard = [event["task_id"] for event in itertools.islice(events, len(many))]
            other.run(fail, "last")
            last = next(events)
    assert sorted(heard) == sorted(many)
    assert (last["task_id"], last["kind"], last["node"]) == ("last", "failed", "there")


async def test_a_subscriber_that_falls_behind_loses_the_oldest_and_is_told():
    subscriber = Subscriber("here", None)
    for number in range(BUFFER + 3):
        subscriber.hear(Event(EventKind.STARTED, str(number), datetime.now(UTC)))
    notice, oldest, *_ = subscriber.take().decode().split("\n\n")
    assert notice == 'event: dropped\ndata: {"count":3}'
    assert json.loads(oldest.removeprefix("data: "))["task_id"] == "3"
