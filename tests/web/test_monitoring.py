from datetime import UTC, datetime, timedelta

import trio
from prometheus_client.parser import text_string_to_metric_families

from actors import Clock, Every, Group, Once, OnDemand, TaskSpec
from tests.postgres import PASSWORD
from tests.web.jobs import fail, hang, succeed
from tests.web.site import client, open_site


def scrape(site):
    """Each value by its name and the values of its labels."""
    families = text_string_to_metric_families(site.http.get("/metrics").text)
    samples = (sample for family in families for sample in family.samples)
    return {(each.name, *each.labels.values()): each.value for each in samples}


def test_runs_are_counted_and_timed_by_group(site):
    site.scheduler.add(succeed, Once(datetime.now(UTC) - timedelta(minutes=2)), id="overdue")
    site.wait_for("overdue", "succeeded")
    site.start(fail, "broken", group="mail")
    site.wait_for("broken", "restarted")
    metrics = scrape(site)
    assert metrics["actors_runs_total", "default", "succeeded"] == 1
    assert metrics["actors_runs_total", "mail", "failed"] == 1
    assert metrics["actors_restarts_total", "mail"] == 1
    assert metrics["actors_run_duration_seconds_count", "mail"] == 1
    assert metrics["actors_run_duration_seconds_sum", "default"] < 60
    assert 120 <= metrics["actors_run_lateness_seconds_sum", "default"] < 180
    assert not any("broken" in key or key[0].endswith("_created") for key in metrics)


def test_a_group_s_counters_exist_before_its_first_run():
    with open_site(groups=[Group("mail")]) as site:
        assert scrape(site)["actors_runs_total", "mail", "failed"] == 0


def test_the_gauges_show_tokens_and_the_queue():
    with open_site(concurrency=1) as site:
        site.start(hang, "busy")
        site.scheduler.add(succeed, Once(datetime.now(UTC) - timedelta(minutes=2)), id="behind")
        metrics = scrape(site)
    assert metrics["actors_tokens",] == metrics["actors_tokens_in_use",] == 1
    assert metrics["actors_queue_length",] == metrics["actors_tasks", "queued"] == 1
    assert metrics["actors_queued_jobs", "default"] == 1
    assert 120 <= metrics["actors_queue_age_seconds", "default"] < 180


class StuckClock(Clock):
    """It never wakes those who sleep on it."""

    ahead = timedelta()

    def now(self):
        return datetime.now(UTC) + self.ahead

    async def sleep_until(self, instant):
        await trio.sleep_forever()


def test_health_fails_when_the_timer_has_stalled():
    clock = StuckClock()
    with open_site(clock=clock, token="secret") as site, client(site.url) as anyone:
        site.scheduler.add(succeed, Every(5), id="a")
        assert anyone.get("/healthz").json() == {"ok": True}
        clock.ahead = timedelta(seconds=20)
        while (response := anyone.get("/healthz")).is_success:  # an answer is used for a moment
            pass
    assert response.status_code == 503
    assert "the timer has stalled" in response.json()["error"]


def test_a_store_that_is_down_is_reported_without_its_password(postgres):
    with open_site(store=postgres.new_store()) as site:
        assert site.http.get("/healthz").status_code == 200
        postgres.stop()
        try:
            health, tasks, metrics = map(site.http.get, ["/healthz", "/api/tasks", "/metrics"])
        finally:
            postgres.start()
    assert (health.status_code, tasks.status_code, metrics.status_code) == (503, 503, 200)
    assert "actors_tokens_in_use" in metrics.text
    assert PASSWORD not in health.text + tasks.text + metrics.text


def test_declared_tasks_have_their_last_success_and_overdue_state(site):
    late = TaskSpec(succeed, OnDemand(), id="late", overdue_after=0.001)
    site.scheduler.declare([late, TaskSpec(succeed, Once(), id="fine")])
    site.start(succeed, "added")
    ended = site.scheduler.wait("fine").finished_at
    metrics = scrape(site)
    assert ("actors_task_overdue", "added") not in metrics
    assert [metrics["actors_task_overdue", each] for each in ("fine", "late")] == [0, 1]
    assert metrics["actors_task_last_success_timestamp_seconds", "fine"] == ended.timestamp()


def test_a_groups_events_count_from_zero_so_that_the_first_is_an_increase(site):
    site.scheduler.add(succeed, Every("1h"), group="nightly")
    assert 'actors_events_total{group="nightly",kind="gave_up"} 0' in site.http.get("/metrics").text
