"""Chromium, and a live demo for it to use. The tests share the demo, so each changes only its own people."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests import databases
from tests.conftest import lacking
from tests.live import Installation

PATIENCE_MS = 30_000
expect.set_options(timeout=PATIENCE_MS)


def pytest_itemcollected(item):
    item.add_marker("client")


@pytest.fixture(scope="package")
def browser():
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        lacking("`chromium` on PATH")
    with sync_playwright() as playwright:
        # No page may reach past loopback. The OpenID provider's, for one, asks for a stylesheet elsewhere.
        rules = "MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE *.localhost, EXCLUDE 127.0.0.1"
        yield playwright.chromium.launch(executable_path=program, args=[f"--host-resolver-rules={rules}"])


@pytest.fixture(scope="package")
def demo(browser, tmp_path_factory):
    installation = Installation(folder := tmp_path_factory.mktemp("demo"))
    if databases.SERVER:  # The demo keeps to SQLite, so its data is moved.
        with installation.serve("--demo"):
            (folder / "demo").unlink()
        installation.run("move")
    with installation.serve(*([] if databases.SERVER else ["--demo"])) as server:
        installation.url, installation.sessions = server.url, {}
        yield installation


@pytest.fixture
def new_page(browser):
    """Open a window of its own. A script error, or anything that the CSP blocks, fails the test."""
    contexts, faults = [], []

    def new_page(**options):
        contexts.append(browser.new_context(viewport={"width": 1360, "height": 820}, **options))
        page = contexts[-1].new_page()
        page.set_default_timeout(PATIENCE_MS)
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        return page

    yield new_page
    for context in contexts:
        context.close()
    assert faults == []


@pytest.fixture
def sign_in(demo, new_page):
    """A window on the demo, signed in as one of its staff, and open at their first section."""

    def sign_in(email="demo@example.com", **options):
        page = new_page(base_url=demo.url, storage_state=demo.sessions.get(email), **options)
        page.goto("/")
        if "/sign-in/" in page.url:
            page.goto(demo.run("staff", "link", email).strip())
            page.get_by_role("button", name="Sign in").click()
            page.wait_for_selector(".shell")
            demo.sessions[email] = page.context.storage_state()
        page.goto(page.locator(".nav-group + a").first.get_attribute("href"))
        return page

    return sign_in


@pytest.fixture
def page(sign_in):
    return sign_in()
