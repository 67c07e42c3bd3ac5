"""An operator of many orgs finds one, with the keyboard and without JavaScript."""

import re
import subprocess
import sys

import pytest
from playwright.sync_api import expect

from tests.browser.steps import faults
from tests.live import Installation

FILL = "import django; django.setup(); from tests.many_tenants import add_orgs; add_orgs(range(60))"


@pytest.fixture(scope="module")
def platform(tmp_path_factory):
    installation = Installation(tmp_path_factory.mktemp("platform"))
    installation.run("staff", "add", "operator@example.com", "--role", "operator")
    env = installation.env | {"DJANGO_SETTINGS_MODULE": "memadmin.settings", "MEMADMIN_EMBEDDING_MODEL": ""}
    subprocess.run([sys.executable, "-c", FILL], env=env, check=True)
    with installation.serve() as server:
        installation.url = server.url
        yield installation


@pytest.fixture
def open_window(platform, new_page):
    def open_window(**options):
        page = new_page(base_url=platform.url, **options)
        page.goto(platform.run("staff", "link", "operator@example.com").strip())
        page.get_by_role("button", name="Sign in").click()
        page.wait_for_selector(".shell")
        return page

    return open_window


def test_the_switcher_the_lists_and_the_fields_search_as_you_type(open_window):
    page = open_window()
    page.goto("/people/")
    page.locator(".switcher summary").press("Enter")
    expect(page.get_by_label("Find a tenant", exact=True)).to_be_focused()
    page.keyboard.type("org057 mob")
    expect(page.locator("#switcher-rows a")).to_have_count(1)
    assert faults(page) == []
    page.keyboard.press("ArrowDown")
    expect(page.locator("#switcher-rows a")).to_be_focused()
    page.keyboard.press("ArrowUp")
    page.keyboard.press("Enter")
    expect(page).to_have_url(re.compile(r"/people/\?at=org057/bot/mobile$"))

    page.goto("/switch/")
    page.get_by_label("Find a tenant by name or id").fill("org058")
    expect(page.locator("#tenant-list a")).to_have_count(3)
    assert "q=org058" in page.url
    assert faults(page) == []

    page.goto("/connect/")
    page.get_by_label("Where").fill("org058")
    expect(page.locator("datalist option")).to_have_count(2)
    assert faults(page) == []


def test_the_switcher_searches_without_javascript(open_window):
    page = open_window(java_script_enabled=False)
    page.goto("/people/")
    page.locator(".switcher summary").click()
    page.get_by_label("Find a tenant", exact=True).fill("partner 059")
    page.keyboard.press("Enter")
    page.locator("#tenant-list").get_by_role("link", name="Partner 059").click()
    expect(page).to_have_url(re.compile(r"/people/\?at=org059$"))
