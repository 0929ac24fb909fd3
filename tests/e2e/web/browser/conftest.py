"""Chromium, for the dashboard. If there is none and NAVARCH_TEST_BROWSER names none, these are left out."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.browser import BROWSER
from tests.support.waits import TIMEOUT_SECONDS

collect_ignore_glob = [] if BROWSER else ["test_*.py"]
expect.set_options(timeout=TIMEOUT_SECONDS * 1000)


@pytest.fixture(scope="module")
def browser():
    """Not for the session: while Playwright runs, no other test could call `asyncio.run`."""
    path = shutil.which(BROWSER)
    assert path, f"the browser {BROWSER} is not installed"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def page(browser):
    """A page on which a script error or a breach of the content policy fails the test."""
    faults = []
    with browser.new_context(viewport={"width": 1500, "height": 900}) as context:
        context.set_default_timeout(TIMEOUT_SECONDS * 1000)
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error.message))
        page.on("console", lambda line: "Failed to load" in line.text or faults.append(line.text))
        yield page
    assert faults == []
