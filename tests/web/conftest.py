import contextlib
import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.installed import require
from tests.web.site import open_site


@pytest.fixture
def site():
    with open_site(node="here") as site:
        yield site


@pytest.fixture(autouse=True)
def no_hidden_faults(caplog):
    """The supervisor would restart a dashboard that crashed, and the test might pass anyway."""
    yield
    faults = [
        record.getMessage()
        for record in caplog.get_records("call")
        if record.name in ("actors.core", "actors.web") and record.levelname in ("WARNING", "ERROR")
    ]
    assert [fault for fault in faults if "crashed by a test" not in fault] == []


# Not for the session: while Playwright is open, this thread seems to be running asyncio.
@pytest.fixture(scope="module")
def browser():
    # The headless shell is the same engine without the browser's own windows, and far lighter.
    found = shutil.which("chromium-headless-shell") or shutil.which("chromium")
    chromium = require(found, "Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def timezone():
    return "UTC"


@pytest.fixture
def page(browser, timezone):
    """A test fails if the page throws, breaks its security policy or opens an alert."""
    faults = []
    # Without a GPU, one animation keeps a core busy.
    settings = {"timezone_id": timezone, "locale": "en-US", "reduced_motion": "reduce"}
    with contextlib.closing(browser.new_context(**settings)) as context:
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: faults.append(dialog))
        page.on("console", lambda line: "Security Policy" in line.text and faults.append(line))
        yield page
    assert faults == []
