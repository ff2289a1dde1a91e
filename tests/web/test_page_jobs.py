"""The page acts on the job that is shown, and shows durable functions, errors and actors."""

import contextlib
import threading
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import anyio
import pytest
from playwright.sync_api import expect

import actors
from actors import After, Command, Cron, DailyAt, DaysOfWeek, Every, Limit, Once, OnDemand, TaskSpec
from tests.cluster.harness import until
from tests.web.browsing import button, click_at, field, region, title, toast, visit
from tests.web.jobs import fail, hang, succeed
from tests.web.site import open_site

broken = threading.Event()


@pytest.fixture
def timezone():
    """Fourteen hours ahead of the schedules, so that their nights are its afternoons."""
    return "Pacific/Kiritimati"


@pytest.fixture
def site():
    with open_site(editable=True) as site:
        yield site


@pytest.fixture
def two_nodes(postgres):
    """The page's own node runs nothing."""
    url = postgres.url(postgres.new_database())
    broken.set()
    with open_site(store=url, editable=True, standby=True) as site, actors.background(store=url):
        yield site


def load(**data):
    if broken.is_set():
        raise ConnectionError("the warehouse is closed")


@dataclass
class Address:
    city: str


def ship(day: date, price: Decimal, weight: float, url: str, to: Address, note: str): ...


def test_an_edit_changes_only_what_was_changed_and_keeps_another_s_change(page, two_nodes):
    scheduler, url = two_nodes.scheduler, "postgresql://shop:hunter2@db/shop"
    data = {"day": date(2030, 1, 1), "price": Decimal("1.50"), "weight": 1.0, "url": url}
    schedule = DailyAt("02:00", "UTC").excluding(DaysOfWeek("sun"))
    scheduler.add(ship, schedule, id="a", data=data | {"to": Address("Bonn"), "note": "old"})

    def edit(old, new, meanwhile):
        button(page, "Edit a").click()
        field(page, "Data").fill(field(page, "Data").input_value().replace(old, new))
        scheduler.edit("a", update_data=meanwhile)

    visit(page, two_nodes, "task?id=a")
    edit("2030-01-01", "2030-02-02", {"note": "theirs"})
    field(page, "Times of day").fill("03:00")
    click_at(page, button(page, "Save"))
    expect(toast(page)).to_have_text("Saved a")
    task = scheduler.get("a")
    changed = {"day": date(2030, 2, 2), "to": {"city": "Bonn"}, "note": "theirs"}
    assert repr(task.data) == repr(data | changed)
    assert str(task.schedule) == str(schedule).replace("02:00", "03:00")

    expect(region(page, "Data")).to_contain_text("theirs")
    edit("theirs", "mine", {"note": "theirs again"})
    button(page, "Save").click()
    expect(page.get_by_role("dialog")).to_contain_text("Someone else has changed 'note'")
    page.go_back()
    expect(page.get_by_role("dialog")).to_be_hidden()


def test_a_night_is_repaired_from_its_graph_and_run_now_repairs_nothing(page, two_nodes):
    scheduler = two_nodes.scheduler
    scheduler.add(succeed, Cron("0 2 * * *", "UTC"), id="extract")
    scheduler.add(load, After("extract"), id="load")
    scheduler.add(succeed, After("load"), id="report")
    scheduler.backfill("extract", "2020-01-01T00:00Z", "2020-01-03T00:00Z")
    until(lambda: len(scheduler.history("load")) == 2)
    broken.clear()

    visit(page, two_nodes, "task?id=load&date=2020-01-01")
    graph = region(page, "Pipeline")
    click_at(page, button(graph, "Retry load for Jan 1, 16:00:00"))
    expect(graph.get_by_role("link")).to_contain_text(["succeededJan 1"] * 3)
    page.get_by_label("Runs for").fill("")  # The last night is not the one that ran last.
    expect(graph.get_by_role("link")).to_contain_text(["succeededJan 2", "failedJan 2", "skipped"])

    button(page, "Run now load").click()
    until(lambda: scheduler.get("load").failures == 0 and len(scheduler.history("load")) == 4)
    visit(page, two_nodes, "overview")
    expect(region(page, "Needs attention")).to_contain_text("2020")
    region(page, "Needs attention").get_by_role("link", name="load").click()
    region(page, "Jobs").get_by_role("link", name="Jan 2").click()
    expect(region(page, "Attempt 1")).to_contain_text("the warehouse is closed")
    button(page, "Retry load for Jan 2, 16:00:00").first.click()
    expect(title(page)).to_have_text("load succeeded")
    until(lambda: scheduler.errors() == [])


def test_failures_of_one_kind_are_one_row_and_are_retried_with_a_count_first(page, two_nodes):
    scheduler = two_nodes.scheduler
    scheduler.add_many([TaskSpec(load, Once())] * 30 + [TaskSpec(fail, Once())] * 2)
    scheduler.add(Command("exit 3"), Once(), id="alone")
    until(lambda: scheduler.stats().tasks["failed"] == 33)
    broken.clear()
    visit(page, two_nodes, "overview")
    expect(region(page, "Errors").get_by_role("listitem")).to_contain_text(["30", "2"])
    expect(region(page, "Needs attention").get_by_role("listitem")).to_contain_text(["alone"])
    click_at(page, page.get_by_role("button", name="Retry all that failed with ConnectionError"))
    expect(page.get_by_role("dialog")).to_contain_text("Retry 30 jobs?")
    button(page, "Retry").click()
    until(lambda: scheduler.stats().tasks["done"] == 30)
    visit(page, two_nodes, "errors")
    page.get_by_role("button", name="Cancel all that failed with RuntimeError").click()
    button(page, "End").click()
    expect(toast(page)).to_have_text("Ended 2 jobs")
    assert [each.example for each in scheduler.errors()] == ["alone"]


def test_a_backfill_is_counted_first_and_what_is_left_can_be_cancelled(page, site):
    site.scheduler.add(hang, DailyAt("23:00", "America/Los_Angeles"), id="a")
    visit(page, site, "task?id=a")
    button(page, "Backfill a").click()
    for label in ("From", "To"):
        field(page, label).fill("2999-01-01")
    button(page, "Backfill").click()
    expect(page.get_by_role("dialog")).to_contain_text("in the future")
    field(page, "From").fill("2020-01-01")
    field(page, "To").fill("2020-01-31")
    button(page, "Backfill").click()
    expect(page.get_by_role("heading", name="Queue 31 runs of a?")).to_be_visible()
    assert site.scheduler.jobs("a") == []
    button(page, "Queue").click()
    button(page, "Cancel all of a").click()
    expect(page.get_by_role("dialog")).to_contain_text("End 31 jobs?")
    button(page, "End").click()
    expect(region(page, "Jobs")).to_be_hidden()
    page.get_by_label("Day").fill("2020-01-02")
    expect(region(page, "Attempts").get_by_role("listitem")).to_contain_text(["was interrupted"])


def test_each_of_two_runs_has_its_own_output_and_its_own_cancel(page, site):
    command = Command("echo for $ACTORS_SCHEDULED_DATE; exec sleep 60")
    site.scheduler.add(command, OnDemand(), id="a", overlap="allow")
    first, second = (site.scheduler.run_now("a", f"2020-01-0{n}T00:00Z") for n in (1, 2))
    visit(page, site, "task?id=a")
    expect(region(page, "This run")).to_contain_text(["for 2020-01-01", "for 2020-01-02"])
    button(page, "Cancel a for Jan 2, 14:00:00").click()
    button(page, "End").click()
    assert site.scheduler.wait("a", second).outcome == "cancelled"
    assert [job.key for job in site.scheduler.jobs("a")] == [first]
    site.scheduler.interrupt("a")
    expect(region(page, "Last run")).to_contain_text("for 2020-01-01")


async def approve(ctx):
    await ctx.step(quote, 7)
    answer = await ctx.receive("approval", timeout="1d")
    await ctx.map(nap, [answer["by"]] * 3)


def quote(amount):
    return {"price": amount}


async def nap(who):
    await anyio.sleep_forever()


def test_a_durable_function_is_followed_answered_and_its_family_cancelled(page, site):
    site.scheduler.add(approve, Once(), id="order")
    visit(page, site, "task?id=order")
    steps = region(page, "Steps").get_by_role("listitem")
    expect(steps).to_contain_text(['{"price":7}', "waitingapproval"])
    button(page, "Send a letter to order").click()
    field(page, "Message").fill('{"by": "me"}')
    button(page, "Send").click()
    expect(steps).to_contain_text(["quote", '{"by":"me"}', "nap map"])
    expect(steps.last.get_by_role("link")).to_have_count(3)
    expect(region(page, "Family")).to_contain_text("3 running")
    button(page, "Cancel all in the family of order").click()
    button(page, "End").click()
    expect(title(page)).to_have_text("order failed")


class Cart(actors.Task):
    items: int = actors.stored(default=0)

    async def add(self):
        self.items += 1


def test_actors_have_their_own_view_and_do_not_bury_other_tasks(page, site, monkeypatch):
    monkeypatch.setattr("actors._engine.queries.FEW", 10)
    scheduler = site.scheduler
    scheduler.add_many(TaskSpec(Cart.at(key).add, Once()) for key in range(30))
    until(lambda: scheduler.stats().tasks["done"] == 30)
    scheduler.pause("Cart/7")
    scheduler.submit(Cart.at(7).add)
    scheduler.add_many(TaskSpec(succeed, Every("1h"), id=id) for id in ("Backup", "zip"))
    visit(page, site, "tasks")
    expect(page.locator("tbody a.name")).to_have_text(["Backup", "zip"])
    visit(page, site, "actors")
    page.get_by_role("searchbox").fill("7")
    expect(page.locator("tbody tr")).to_have_text(['Cart/7paused1{"items":1}'])
    page.get_by_role("link", name="1", exact=True).click()
    expect(page.locator("tbody tr")).to_contain_text(["Cart.add/7"])


def test_a_hung_thread_and_a_crashing_lifespan_need_attention(page, site, monkeypatch):
    monkeypatch.setattr("actors._api.describing.OVERRUN", 0)
    release = threading.Event()

    class Poller(actors.Task):
        @contextlib.asynccontextmanager
        async def lifespan(self):
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(self.crash)
                yield

        async def crash(self):
            await anyio.to_thread.run_sync(release.wait)
            raise OSError("the socket has closed")

        async def run(self, ctx): ...

    hung = threading.Event()
    site.run(Poller, "poller")
    release.set()
    site.start(lambda: hung.wait(60), "hung", timeout=0.01)
    try:
        visit(page, site, "overview")
        rows = region(page, "Needs attention").get_by_role("listitem")
        expect(rows).to_contain_text(["has not ended at its timeout", "the socket has closed"])
    finally:
        hung.set()


def test_the_middle_of_next_is_next_and_a_search_finds_what_was_pasted(page, site):
    odd = ["two  spaces", "wide\u3000space", "no\u00a0break", "İstanbul"]
    site.scheduler.add_many(
        TaskSpec(succeed, OnDemand(), id=id) for id in [*odd, *map(str, range(40))]
    )
    page.set_viewport_size({"width": 1280, "height": 800})
    visit(page, site, "tasks")
    click_at(page, page.get_by_role("link", name="Next"))
    expect(page.get_by_text("Page 2")).to_be_visible()
    for typed, id in zip([*odd[:3], "istanbul"], odd, strict=True):
        page.get_by_role("searchbox").fill(typed)
        expect(page.locator("tbody tr")).to_have_count(1)
        expect(page.locator("tbody a.name")).to_have_attribute("title", id)


def test_limits_name_who_holds_and_who_waits_and_groups_their_queue(page):
    limit = Limit("api", concurrency=1, rate="1/h")
    with open_site(concurrency=2) as site:
        site.start(hang, "first", limit=limit)
        site.scheduler.add(hang, Once(), id="second", limit=limit)
        visit(page, site, "limits")
        expect(page.get_by_role("row", name="api").get_by_role("link")).to_have_text(
            ["second", "first"]
        )
        site.scheduler.interrupt("second")
        expect(page.get_by_role("row", name="api")).to_contain_text("none")
        site.start(hang, "third")
        site.scheduler.add(hang, Once(datetime.now(UTC) - timedelta(minutes=5)), group="slow")
        visit(page, site, "groups")
        expect(page.get_by_role("row", name="slow")).to_contain_text("1the oldest for 5 min")


def test_the_tree_sums_restarts_and_puts_the_failing_group_first(page, site):
    site.scheduler.add_many(
        TaskSpec(succeed, Every("1h"), group=f"g{n}", id=f"{n}") for n in range(62)
    )
    site.run(fail, "broken", group="zoo")
    visit(page, site, "tree")
    expect(page.locator(".actor", has=button(page, "groups"))).to_contain_text("1 restarts")
    button(page, "groups").click()
    expect(page.get_by_role("link", name="broken")).to_be_visible()
    page.get_by_role("link", name="and 13 more").click()
    expect(title(page)).to_have_text("Groups")
