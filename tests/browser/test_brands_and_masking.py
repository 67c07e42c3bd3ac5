from playwright.sync_api import expect

from tests.browser.steps import faults, press


def test_the_preview_follows_what_is_typed(page):
    page.goto("/settings/brand/?at=larkspur/concierge/trips")
    page.get_by_label("Product name").fill("Sunny Trips")
    page.get_by_label("Accent colour").fill("#facc15")
    sample = page.locator(".brand-sample.light")
    expect(sample).to_contain_text("Sunny Trips")
    expect(sample.locator(".primary")).to_have_css("background-color", "rgb(250, 204, 21)")
    expect(sample.locator(".primary")).to_have_css("color", "rgb(0, 0, 0)")
    assert faults(page) == []


def test_support_opens_a_masked_person_with_a_reason(sign_in):
    page = sign_in("noor.support@example.com")
    page.goto("/memories/?at=tinderbox/companions/magpie")
    page.locator(".row:has(.masked):has(.person) .row-link").first.click()
    press(page, "Open with a reason")
    page.get_by_label("Reason").select_option("complaint")
    page.get_by_label("Ticket").fill("TB-9001")
    assert faults(page) == []
    press(page, "Open")
    expect(page.get_by_role("heading", name="Revisions")).to_be_visible()
