"""Finding things on the page as a user does, and the servers that a browser is pointed at."""

import contextlib
import socket
import threading

import uvicorn
from playwright.sync_api import expect

from tests.cluster.harness import until
from tests.web.site import PATIENCE

expect.set_options(timeout=PATIENCE * 1000)


def visit(page, site, view):
    page.goto(f"{site.url}/#/{view}")
    expect(page.get_by_text("Live", exact=True)).to_be_visible()
    # The last view stays on the screen, with its controls, until this one has loaded.
    expect(page.locator("#view")).to_have_attribute("aria-busy", "false")


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def click_at(page, target):
    """At its middle, as a pointer would. A click by selector scrolls until nothing covers it."""
    expect(target).to_be_in_viewport()
    box = target.bounding_box()
    page.mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)


def region(page, name):
    return page.get_by_role("region", name=name, exact=True)


def field(page, label):
    return page.get_by_role("dialog").get_by_label(label, exact=True)


def title(page):
    return page.get_by_role("heading", level=1)


def toast(page):
    return page.locator("#toast")


@contextlib.contextmanager
def under_uvicorn(app):
    """Yields the URL of a server that runs on a thread of its own."""
    config = uvicorn.Config(app, log_config=None, ws="none", timeout_graceful_shutdown=1)
    server = uvicorn.Server(config)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        try:
            until(lambda: server.started)
            yield url
        finally:
            server.should_exit = True
            thread.join()
