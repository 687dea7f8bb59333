import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.browser.driving import PATIENCE_MS, Visit


@pytest.fixture(scope="module")
def browser():
    """Chromium from PATH. Playwright holds an event loop, so it must not outlive the module."""
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if path is None:
        pytest.skip("Chromium is not on PATH; on Debian: apt-get install chromium")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path)
        yield browser
        browser.close()


@pytest.fixture
def visit(browser, tmp_path):
    """A page that cannot reach the outside, and must neither try to nor log an error."""
    with browser.new_context(viewport={"width": 1280, "height": 1000}) as context:
        visit = Visit(context)
        yield visit
        visit.check(tmp_path)
