"""From the overview to a trace, and on to why a memory was left out."""

from playwright.sync_api import expect

from tests.browser.steps import faults, press


def test_a_bar_leads_to_its_traces_and_a_trace_to_a_search_that_finds_what_was_left_out(page):
    page.goto("/overview/?at=larkspur/concierge/trips")
    page.locator(".bars a", has_text="booking-desk").click()
    page.locator(".row", has_text="Maya Okafor").locator(".row-link").first.click()
    expect(page.locator("#detail")).to_contain_text("Nothing was served")
    press(page, "Why was something left out?")
    page.locator(".rows .row-link", has_text="Ada skiing").click()
    expect(page.locator(".verdict")).to_contain_text("Cause: threshold")
    assert faults(page) == []

    press(page, "Run the suggested search")
    expect(page.locator(".verdict")).to_contain_text("The suggested search finds it")
    expect(page.locator(".hits .wanted")).to_contain_text("Ada skiing")
