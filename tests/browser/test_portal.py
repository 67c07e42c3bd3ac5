"""A person's own page, with no JavaScript, and in a frame on another site with no cookies."""

import httpx
import pytest
from playwright.sync_api import expect

from tests.browser.steps import faults, press
from tests.fakes.service import FakeService, Reply

TRIPS = "larkspur/concierge/trips"


class PartnerSite(FakeService):
    def answer(self, request):
        raise Reply(
            200, f'<iframe title="Memories" width="390" height="700" src="{request.query["src"]}"></iframe>'.encode()
        )


@pytest.fixture
def link(demo):
    """`link("pat", "Likes tea")` stores a person's memories, and returns a link to their page."""
    key = demo.run("key", "add", TRIPS, "--agent", "account-page").strip()
    with httpx.Client(base_url=demo.url, headers={"Authorization": f"Token {key}"}, trust_env=False, timeout=60) as app:

        def link(user_id, *texts):
            for text in texts:
                app.post("/v3/memories/add/", json={"messages": text, "user_id": user_id}).raise_for_status()
            return app.post(f"/agent/v1/people/{user_id}/link").json()["url"]

        yield link


def test_everything_works_without_javascript(new_page, link):
    page = new_page(java_script_enabled=False)
    page.goto(link("own-1", "Collects stamps", "Lives in Tartu"))
    press(page, "Show my memories")
    page.get_by_role("searchbox").fill("Tartu")
    press(page, "Search")
    expect(page.locator(".own-text")).to_have_text(["Lives in Tartu"])
    press(page, "Correct")
    page.get_by_label("What should it say?").fill("Lives in Riga")
    press(page, "Save")
    page.locator("li", has_text="stamps").get_by_role("link", name="Forget").click()
    press(page, "Forget")
    expect(page.locator(".own-text")).to_have_text(["Lives in Riga"])

    press(page, "Your choices")
    press(page, "Pause")
    press(page, "Ask for a copy")
    while page.get_by_role("link", name="Check again").count():
        page.wait_for_timeout(1000)
        press(page, "Check again")
    with page.expect_download() as download:
        press(page, "As a page to read")
    assert "Lives in Riga" in download.value.path().read_text()

    press(page, "Ask for erasure")
    page.get_by_label("I understand").check()
    press(page, "Ask for erasure")
    page.reload()
    expect(page.get_by_role("heading")).to_have_text("We have your request")


@pytest.mark.parametrize("locale", ["en-GB", "de-DE", "ja-JP"])
def test_each_page_passes_axe_and_fits_a_phone(new_page, link, locale):
    page = new_page(locale=locale)
    page.goto(link(f"own-{locale}", "Plays the " + "Donaudampfschiff" * 6))
    found = faults(page)
    page.get_by_role("button").click()
    base = page.url
    correct, forget = (one.get_attribute("href") for one in page.locator("li a").all())
    for address in (correct, forget, "choices/", "memories/1.x/forget/", "?done=forgotten", "erase/"):
        page.goto(str(httpx.URL(base).join(address)))
        found += faults(page)
    page.get_by_role("checkbox").check()
    page.locator(".button.danger").click()
    found += faults(page)
    page.goto(base)
    assert found + faults(page) == []


def test_a_listed_site_can_frame_it_though_no_cookie_reaches_the_frame(browser, demo, link):
    with PartnerSite() as listed, PartnerSite() as unlisted, browser.new_context() as context:
        demo.run("tenant", "add", TRIPS, "--set", f"frame_origins=http://localhost:{listed.port}")
        page = context.new_page()
        with page.expect_console_message(lambda line: "frame-ancestors" in line.text):
            page.goto(f"http://localhost:{unlisted.port}/?src={link('own-2', 'Keeps bees')}")
        page.goto(f"http://localhost:{listed.port}/?src={link('own-2')}")
        frame = page.frame_locator("iframe")
        press(frame, "Show my memories")
        press(frame, "Correct")
        frame.get_by_label("What should it say?").fill("Keeps goats")
        press(frame, "Save")
        expect(frame.locator(".own-text")).to_have_text("Keeps goats")
        assert context.cookies() == []
        press(frame, "Close")
        expect(frame.get_by_role("heading")).to_have_text("This page has closed")


def test_the_demo_opens_anyones_page(page):
    page.goto("/go?person=maya.okafor@example.com")
    with page.expect_popup() as popup:
        press(page, "See their own page")
    press(popup.value, "Show my memories")
    expect(popup.value.locator("body")).to_contain_text("Larkspur Trips")
