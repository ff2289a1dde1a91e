"""The page in Chromium, served by Django's `runserver`."""

from playwright.sync_api import expect

from tests.django.sites import Site
from tests.postgres import free_port
from tests.web.browsing import button


def test_staff_sign_in_pause_a_task_and_see_what_others_do(page, tmp_path):
    site, address = (
        Site.with_dashboard(tmp_path, CSRF_USE_SESSIONS=True),
        f"127.0.0.1:{free_port()}",
    )
    with site.running("runserver", "--noreload", address) as server:
        server.wait_for("Quit the server")
        page.goto(f"http://{address}/admin/")
        page.get_by_label("Username").fill("ada")
        page.get_by_label("Password:").fill("secret")
        button(page, "Log in").click()
        page.get_by_role("link", name="Tasks", exact=True).click()
        expect(page.get_by_text("Live", exact=True)).to_be_visible()

        page.get_by_role("link", name="Tasks", exact=True).click()
        button(page, "Pause a").click()
        expect(button(page, "Resume a")).to_be_visible()
        site.manage("actors", "resume", "a")
        expect(button(page, "Pause a")).to_be_visible()
        expect(page.get_by_text("Live", exact=True)).to_be_visible()

        page.context.clear_cookies()
        expect(page.get_by_text("reload the page to sign in")).to_be_visible()
