"""The page, in Chromium."""

import httpx
import trio
from hypercorn.config import Config
from hypercorn.trio import serve
from playwright.sync_api import expect
from starlette.applications import Starlette
from starlette.routing import Mount

import actors
from actors import Command, Every, Group, OnDemand, TaskSpec
from actors.web import open_app
from tests.postgres import free_port
from tests.web.browsing import button, region, visit
from tests.web.jobs import fail, hang, succeed
from tests.web.site import AWKWARD_IDS, open_site

VIEWS = ["overview", "tasks", "errors", "runs", "groups", "tree", "nodes"]


def test_a_run_appears_without_a_reload(page, site):
    visit(page, site, "runs")
    expect(page.get_by_text("No attempts yet")).to_be_visible()
    site.run(succeed, "fresh")
    expect(page.get_by_role("button", name="succeeded fresh")).to_be_visible()


def test_a_run_on_another_node_appears_too(page, tmp_path):
    url = f"sqlite:///{tmp_path / 'tasks.db'}"
    with open_site(store=url, standby=True) as site, open_site(store=url, node="there") as other:
        visit(page, site, "overview")
        expect(page.get_by_role("alert")).to_contain_text("standby")
        other.start(hang, "far")
        expect(region(page, "Running")).to_contain_text("there")
        page.get_by_role("link", name="Nodes").click()
        expect(page.get_by_role("row", name="there")).to_contain_text("alive")


def test_a_task_is_paused_and_resumed(page, site):
    site.scheduler.add(succeed, Every("1h"), id="a")
    visit(page, site, "tasks")
    button(page, "Pause a").click()
    expect(button(page, "Resume a")).to_be_focused()
    assert site.scheduler.get("a").status == "paused"
    page.keyboard.press("Enter")
    expect(button(page, "Pause a")).to_be_visible()
    assert site.scheduler.get("a").status == "waiting"


def test_a_run_is_started_and_interrupted(page, site):
    site.scheduler.add(hang, OnDemand(), id="a")
    visit(page, site, "task?id=a")
    button(page, "Run now a").click()
    expect(page.get_by_role("heading", level=1)).to_contain_text("running")
    button(page, "Interrupt a").click()
    button(page, "Interrupt").click()
    expect(page.get_by_role("button", name="cancelled")).to_be_visible()


def test_removing_asks_first(page, site):
    site.scheduler.add(succeed, OnDemand(), id="a")
    visit(page, site, "task?id=a")
    button(page, "Remove a").click()
    page.keyboard.press("Enter")  # on Cancel
    button(page, "Pause a").click()
    expect(button(page, "Resume a")).to_be_visible()
    button(page, "Remove a").click()
    button(page, "Remove").click()
    expect(page.get_by_text("No tasks yet")).to_be_visible()
    assert site.scheduler.tasks() == []


def test_a_paused_group_is_resumed_from_its_task(page, site):
    site.scheduler.add(succeed, Every("1h"), id="a", group="mail")
    visit(page, site, "groups")
    button(page, "Pause group mail").click()
    expect(button(page, "Resume group mail")).to_be_visible()
    visit(page, site, "task?id=a")
    button(page, "Pause a").click()
    button(page, "Resume a").click()
    expect(page.get_by_role("status")).to_contain_text("until its group mail is resumed")
    button(page, "Resume group mail").click()
    expect(page.get_by_role("heading", level=1)).to_contain_text("waiting")


def test_a_failure_is_followed_from_the_overview_to_its_traceback(page, site):
    site.run(fail, "broken", data={"message": "<img src=x onerror=alert(1)>"})
    visit(page, site, "overview")
    expect(region(page, "Needs attention")).to_contain_text("<img src=x onerror=alert(1)>")
    region(page, "Needs attention").get_by_role("link", name="broken").click()
    expect(region(page, "Last failure")).to_contain_text("raise RuntimeError(message)")
    expect(region(page, "Data")).to_contain_text("<img src=x")
    expect(page.get_by_role("img", name="Durations of the last 1 attempt")).to_be_visible()


def test_a_suspended_task_is_resumed_from_the_overview(page):
    with open_site(groups=[Group("default", max_restarts=0)]) as site:
        site.run(fail, "a")
        visit(page, site, "overview")
        button(page, "Resume a").click()
        expect(button(page, "Run now a")).to_be_visible()
        assert site.scheduler.get("a").status == "waiting"


def test_an_unfolded_attempt_stays_while_others_end(page, site):
    site.run(Command("echo hello"), "greet")
    visit(page, site, "runs")
    (attempt := page.get_by_role("button", name="succeeded greet")).click()
    site.run(succeed, "later")
    for _ in range(2):  # by the second answer, the first has been drawn
        page.wait_for_event("response", lambda response: "api/runs" in response.url)
    expect(page.get_by_role("group", name="Output")).to_have_text("hello")
    assert page.get_by_role("listitem").count() == 1
    attempt.click()
    expect(page.get_by_role("listitem")).to_have_count(2)


def test_awkward_ids_show_and_work(page, site):
    site.scheduler.add_many(TaskSpec(succeed, Every("1h"), id=id) for id in AWKWARD_IDS)
    visit(page, site, "tasks")
    for id in AWKWARD_IDS:
        page.get_by_role("link", name=id, exact=True).click()
        expect(page.get_by_role("heading", level=1)).to_have_text(f"{id} waiting")
        button(page, f"Pause {id}").click()
        expect(button(page, f"Resume {id}")).to_be_visible()
        assert site.scheduler.get(id).status == "paused"
        page.go_back()


def test_the_list_is_paged_searched_and_filtered(page, site):
    specs = (TaskSpec(succeed, OnDemand(), id=f"task-{n:02}", enabled=n != 13) for n in range(30))
    site.scheduler.add_many(specs)
    visit(page, site, "tasks")
    rows = page.locator("tbody tr")
    page.get_by_role("link", name="Next").click()
    expect(rows).to_have_count(5)
    page.get_by_role("link", name="Previous").click()
    expect(rows).to_have_count(25)
    page.keyboard.type("/task-1")
    expect(rows).to_have_count(10)
    expect(page.get_by_role("searchbox")).to_be_focused()
    page.get_by_label("Status").select_option("paused")
    expect(rows).to_contain_text(["task-13"])
    page.reload()
    expect(page.get_by_role("searchbox")).to_have_value("task-1")
    expect(rows).to_have_count(1)


def test_the_tree_shows_restarts_and_mail(page, site):
    class Deaf(actors.Task):
        async def run(self, ctx):
            pass

        async def receive(self, message):
            await hang()

    site.run(fail, "broken")
    site.scheduler.add(Deaf, OnDemand())
    for message in range(4):
        site.scheduler.tell("Deaf", message)
    visit(page, site, "tree")
    expect(page.locator(".actor", has_text="broken")).to_contain_text("1 restarts")
    expect(page.locator(".actor", has_text="Deaf")).to_contain_text("3 in its mailbox")
    button(page, "groups").click()
    expect(page.get_by_text("broken")).to_be_hidden()


def test_a_lost_connection_shows_until_the_server_is_back(page):
    with open_site() as site:
        site.scheduler.add(succeed, OnDemand(), id="before")
        visit(page, site, "tasks")
        expect(page.get_by_role("link", name="before")).to_be_visible()
    expect(page.get_by_role("alert")).to_contain_text("Connection lost")
    expect(page.get_by_role("link", name="before")).to_be_visible()
    with open_site(port=httpx.URL(site.url).port):
        expect(page.get_by_text("No tasks yet")).to_be_visible()
        expect(page.locator("#alarm")).to_be_empty()


def test_the_token_is_typed_once(page):
    with open_site(token="secret") as site:
        page.goto(site.url)
        field = page.get_by_label("Token")
        expect(field).to_be_focused()
        page.keyboard.type("wrong\n")
        expect(page.get_by_text("The token is wrong")).to_be_visible()
        page.keyboard.type("worse\n")
        expect(page.get_by_text("wrong again (try 2)")).to_be_visible()
        field.fill("secret")
        field.press("Enter")
        expect(page.get_by_text("Live", exact=True)).to_be_visible()
        page.reload()
        button(page, "Sign out").click()
        expect(field).to_be_visible()


def test_a_bad_address_says_what_is_wrong(page, site):
    for view, cause in [("task?id=x", "id 'x'"), ("tasks?status=y", "'y'"), ("z", 'named "z"')]:
        visit(page, site, view)
        expect(page.get_by_role("main")).to_contain_text(cause)


def test_every_view_fits_a_phone_and_asks_no_other_host(page, site):
    long = "unbroken" * 20
    site.run(fail, long, group=long, data={"message": long})
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    page.set_viewport_size({"width": 320, "height": 640})
    for view in [*VIEWS, f"task?id={long}"]:
        visit(page, site, view)
        expect(page.get_by_role("main")).to_have_attribute("aria-busy", "false")
        expect(page.get_by_role("main")).to_contain_text("here" if view == "nodes" else long)
        assert page.locator("html").evaluate("html => html.scrollWidth") == 320, view
    assert [url for url in asked if not url.startswith(f"{site.url}/")] == []


def test_the_colours_follow_the_system(page, site):
    visit(page, site, "overview")
    for scheme, colour in [("dark", "rgb(14, 16, 20)"), ("light", "rgb(245, 246, 248)")]:
        page.emulate_media(color_scheme=scheme)
        expect(page.locator("body")).to_have_css("background-color", colour)


def test_it_works_under_a_path_of_another_application(page):
    config = Config()
    config.bind, config.graceful_timeout = [f"127.0.0.1:{free_port()}"], 0

    async def host(scheduler, task_status):
        async with open_app(scheduler, token=False) as dashboard, trio.open_nursery() as nursery:
            app = Starlette(routes=[Mount("/admin/jobs", dashboard)])
            await nursery.start(serve, app, config)
            task_status.started()

    with actors.background(plugins=[host]) as scheduler:
        scheduler.add(succeed, Every("1h"), id="a/b")
        page.goto(f"http://{config.bind[0]}/admin/jobs#/tasks")
        button(page, "Pause a/b").click()
        expect(button(page, "Resume a/b")).to_be_visible()
        expect(page.get_by_text("Live", exact=True)).to_be_visible()
        page.close()
