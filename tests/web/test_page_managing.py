"""Changing tasks from the page, and what it says of them, in Chromium."""

import threading
from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect

from actors import (
    After,
    Command,
    Cron,
    DailyAt,
    Every,
    Group,
    Limit,
    Once,
    OnDemand,
    Retry,
    Snooze,
    TaskSpec,
)
from tests.cluster.harness import until
from tests.web.browsing import button, field, region, title, toast, visit
from tests.web.jobs import fail, hang, succeed
from tests.web.site import open_site


@pytest.fixture
def editable_site():
    nightly = TaskSpec(succeed, Cron("0 2 * * *", "UTC"), id="nightly", data={"shop": 2**60 + 1})
    with open_site(editable=True, tasks=[nightly]) as site:
        yield site


def test_a_task_is_edited_reset_and_copied(page, editable_site):
    scheduler = editable_site.scheduler
    visit(page, editable_site, "task?id=nightly")
    button(page, "Edit nightly").click()
    field(page, "Expression").fill("61 2 * * *")
    expect(field(page, "Reading")).to_contain_text("61")
    field(page, "Expression").fill("30 4 * * *")
    expect(field(page, "Reading")).to_contain_text("04:30")
    expect(field(page, "Reading").get_by_role("listitem")).to_have_count(5)
    field(page, "Timeout").fill("soon")
    button(page, "Save").click()
    expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("soon")
    assert scheduler.get("nightly").edited == ()

    field(page, "Timeout").fill(" 5m ")
    field(page, "Retries").fill("2")
    field(page, "Limit").fill("warehouse")
    field(page, "At once").fill("3")
    field(page, "Data").fill(field(page, "Data").input_value().replace("{", '{"full": true,'))
    button(page, "Save").click()
    expect(region(page, "Edited")).to_contain_text("declared: every day at 02:00")
    task = scheduler.get("nightly")
    assert set(task.edited) == {"schedule", "timeout", "retry", "limit", "data"}
    assert (task.timeout, task.retry.retries) == (timedelta(minutes=5), 2)
    assert (task.limit, task.data) == ((Limit("warehouse", 3),), {"full": True, "shop": 2**60 + 1})
    expect(button(page, "Edit nightly")).to_be_focused()

    button(page, "Reset nightly").click()
    button(page, "Reset").click()
    expect(region(page, "Edited")).to_be_hidden()
    assert scheduler.get("nightly").timeout is None

    button(page, "New like this nightly").click()
    field(page, "Id").fill("hourly")
    field(page, "Runs").select_option("every")
    field(page, "Interval").fill("1h")
    page.keyboard.press("Enter")
    expect(title(page)).to_have_text("hourly waiting")
    copy = scheduler.get("hourly")
    assert (str(copy.schedule), copy.data) == ("every hour", {"shop": 2**60 + 1})


def test_a_pipeline_is_run_for_other_dates(page, editable_site):
    scheduler = editable_site.scheduler
    scheduler.add(fail, After("nightly"), id="load")
    scheduler.add(succeed, After("load", "nightly"), id="report")
    visit(page, editable_site, "task?id=nightly")
    button(page, "Backfill nightly").click()
    field(page, "From").fill("2020-01-01")
    field(page, "To").fill("2020-01-02")
    button(page, "Backfill").click()
    button(page, "Queue").click()
    expect(toast(page)).to_have_text("Queued 2 runs of nightly")

    steps = region(page, "Pipeline").get_by_role("link")
    page.get_by_label("Runs for").fill("2020-01-02")
    expect(steps).to_contain_text(["nightlysucceededJan 2", "loadfailedJan 2", "reportskipped"])
    page.get_by_label("Runs for").fill("2020-01-05")
    expect(steps).to_contain_text(["no run"] * 3)

    steps.nth(1).click()
    button(page, "Run with… load").click()
    field(page, "For the time").fill("2020-01-05T02:00")
    field(page, "Data").fill('{"message": "other data"}')
    button(page, "Run").click()
    expect(steps).to_contain_text(["no run", "loadfailedJan 5", "report"])
    run = scheduler.history("load")[0]
    assert run.scheduled_for == datetime(2020, 1, 5, 2, tzinfo=UTC)
    assert (run.error, scheduler.get("load").data) == ("RuntimeError: other data", {})


def test_a_reader_sees_no_buttons_and_an_admin_is_told_how_to_edit(page):
    with open_site(token="admin", read_token="reader") as site:
        site.run(fail, "a")
        page.goto(site.url)
        page.get_by_label("Token").fill("reader")
        page.keyboard.press("Enter")
        expect(page.get_by_text("read only")).to_be_visible()
        for view, text in [("overview", "paper"), ("tasks", "Every"), ("groups", "active")]:
            visit(page, site, view)
            expect(page.get_by_role("main")).to_contain_text(text)
            assert page.locator("main button:not([aria-pressed])").count() == 0
        visit(page, site, "task?id=a")
        expect(region(page, "Last failure")).to_be_visible()
        assert page.locator("main button:not([aria-expanded])").count() == 0

        button(page, "Sign out").click()
        page.get_by_label("Token").fill("admin")
        page.keyboard.press("Enter")
        expect(button(page, "Edit a")).to_be_disabled()
        expect(page.get_by_role("main")).to_contain_text("--editable")


def test_failed_tasks_are_counted_and_retried(page, site):
    scheduler = site.scheduler
    site.run(fail, "patient", retry=Retry(3, delay="5m"))
    for n in range(8):
        scheduler.add(fail, Once(), id=f"mail-{n}", group="mail" if n else "other")
        site.wait_for(f"mail-{n}", "gave_up")
    visit(page, site, "overview")
    page.get_by_role("link", name="9", exact=True).click()
    button(page, "Interrupt patient").click()
    scheduler.retry_now("patient")
    site.wait_for("patient", "retried")
    button(page, "Interrupt").click()
    expect(toast(page)).to_contain_text("nothing was interrupted")
    button(page, "Run now patient").click()
    expect(toast(page)).to_have_text("Retrying patient now")
    site.wait_for("patient", "retried")

    page.get_by_label("Group", exact=True).select_option("mail")
    expect(page.locator("tbody tr")).to_have_count(7)
    button(page, "Retry all failed tasks").click()
    button(page, "Retry").click()
    expect(toast(page)).to_have_text("Retrying 7 jobs")
    until(lambda: len(scheduler.history("mail-7")) == 2)
    assert len(scheduler.history("mail-0")) == 1


def test_a_run_is_watched_paused_and_only_that_run_is_interrupted(page, site):
    release = threading.Event()

    def stubborn(ctx):
        ctx.progress(30, 120, "<b>rows</b>")
        release.wait(60)

    site.start(stubborn, "thread")
    try:
        visit(page, site, "task?id=thread")
        expect(region(page, "This run")).to_contain_text("30 of 120 · <b>rows</b>")
        button(page, "Run now thread").click()
        expect(toast(page)).to_contain_text("skipped")
        button(page, "Pause thread").click()
        expect(title(page)).to_contain_text("runningpaused")
        expect(region(page, "Schedule")).to_contain_text("does not run at these times")
        button(page, "Resume thread").click()
        button(page, "Interrupt thread").click()
        button(page, "Interrupt").click()
        expect(toast(page)).to_contain_text("has not stopped yet")
        expect(title(page)).to_contain_text("stopping")
    finally:
        release.set()

    site.start(hang, "a")
    visit(page, site, "task?id=a")
    button(page, "Interrupt a").click()
    site.scheduler.interrupt("a")
    site.wait_for("a", "cancelled")
    site.scheduler.run_now("a")
    site.wait_for("a", "started")
    button(page, "Interrupt").click()
    expect(toast(page)).to_contain_text("That did not work")
    assert site.scheduler.get("a").status == "running"


def test_output_opens_at_its_end_without_escape_codes(page, site):
    script = r"seq 500; printf '10%%\r\033[31mthe end\033[0m\n'; exec sleep 60"
    site.start(Command(script, env={"KEY": "hunter2"}), "loud")
    visit(page, site, "task?id=loud")
    output = page.get_by_role("group", name="Live output")
    expect(output).to_contain_text("500 the end")
    text, box = output.locator("span").bounding_box(), output.bounding_box()
    assert text["y"] < box["y"]
    assert text["y"] + text["height"] <= box["y"] + box["height"]
    assert "hunter2" not in page.content()


def test_it_says_why_tasks_wait(page, site):
    limit = Limit("printer", concurrency=1)
    site.start(hang, "first", limit=limit)
    site.scheduler.add(hang, Once(), id="second", limit=limit)
    site.scheduler.add(succeed, DailyAt("03:00", "UTC"), id="digest", overdue_after=0.01)
    site.scheduler.post("digest", "a letter")
    visit(page, site, "tasks")
    expect(page.get_by_role("row", name="second")).to_contain_text("printer")
    expect(page.get_by_role("row", name="digest")).to_contain_text("1 letter waiting")
    page.get_by_label("Status").select_option("overdue")
    expect(page.locator("tbody tr")).to_have_count(1)
    visit(page, site, "limits")
    expect(page.get_by_role("row", name="printer")).to_contain_text("heldsecond1 of 1first")


def test_the_history_keeps_causes_lateness_and_dropped_occurrences(page, site):
    errors = iter([RuntimeError("the first cause"), *[Snooze(0.001)] * 55, Snooze("1h")])

    async def sleepy():
        raise next(errors)

    site.run(sleepy, "sleepy", retry=Retry(1, delay=0.001))
    until(lambda: len(site.scheduler.history("sleepy", 100)) == 57)
    visit(page, site, "task?id=sleepy")
    expect(region(page, "Last failure")).to_contain_text("the first cause")

    past = Once(datetime.now(UTC) - timedelta(minutes=5))
    site.scheduler.add(succeed, past, id="late")
    site.scheduler.add(succeed, past, id="too-late", max_late="1m")
    visit(page, site, "runs")
    expect(page.get_by_role("button", name="missed too-late")).to_be_visible()
    page.get_by_role("searchbox").fill("late")
    expect(page.get_by_role("listitem")).to_contain_text(["5 min"])
    expect(page.get_by_role("listitem")).to_have_count(1)
    page.get_by_label("Day").fill("2020-01-01")
    expect(page.get_by_text("No attempt matches")).to_be_visible()
    page.get_by_label("Day").fill(f"{site.scheduler.history('late')[0].scheduled_for:%F}")
    expect(page.get_by_role("listitem")).to_have_count(1)


def test_resuming_a_group_warns_of_its_suspended_tasks(page):
    with open_site(groups=[Group("shop", strategy="one_for_all", max_restarts=0)]) as site:
        site.scheduler.add(succeed, Every("1h"), id="sibling", group="shop")
        site.run(fail, "culprit", group="shop")
        visit(page, site, "overview")
        expect(region(page, "Needs attention")).to_contain_text("for failures of culprit")
        visit(page, site, "groups")
        button(page, "Pause group shop").click()
        button(page, "Resume group shop").click()
        expect(page.get_by_role("dialog")).to_contain_text("revives its 2 suspended tasks")
        button(page, "Cancel").click()
        assert site.scheduler.get("sibling").status == "suspended"


def test_the_list_bears_haste_and_old_addresses(page, site):
    scheduler, rows = site.scheduler, page.locator("tbody tr")
    specs = (TaskSpec(succeed, OnDemand(), id=f"task-{n:02}", overlap="queue") for n in range(60))
    scheduler.add_many(specs)
    visit(page, site, "tasks?status=waiting&cursor=zzz&utm_source=mail")
    expect(rows).to_have_count(25)
    button(page, "Run now task-01").click(click_count=2, delay=80)
    site.wait_for("task-01", "succeeded")
    button(page, "Pause task-00").click(click_count=2, delay=150)
    expect(rows.first).to_contain_text("task-01")
    assert [task.id for task in scheduler.tasks(status="paused")] == ["task-00"]
    assert len(scheduler.history("task-01")) == 1

    button(page, "Remove task-02").click()
    button(page, "Remove").click()
    expect(page.get_by_role("link", name="task-03")).to_be_focused()

    page.get_by_label("Group", exact=True).focus()
    page.keyboard.press("Tab")
    page.keyboard.press("Tab")
    expect(page.get_by_role("link", name="Next")).to_be_focused()
    rows.last.scroll_into_view_if_needed()
    page.keyboard.press("Enter")
    expect(page.get_by_text("Page 2")).to_be_visible()
    expect(rows.first).to_be_in_viewport()

    page.get_by_role("searchbox").fill("\ttask-0")
    page.get_by_label("Status").select_option("paused")
    expect(rows.get_by_role("link")).to_have_text(["task-00"])
    assert "task-0" in page.url
    page.get_by_role("searchbox").focus()
    page.go_back()
    expect(page.get_by_role("searchbox")).to_have_value("")

    page.set_viewport_size({"width": 360, "height": 640})
    expect(button(page, "Run now task-01").get_by_text("Run now")).to_be_visible()
