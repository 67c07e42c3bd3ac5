"""The Austin ticket, and the review queue by keyboard."""

import httpx
from playwright.sync_api import expect

from tests.browser.steps import faults, open_section, press

SUPPORT, TRIPS = "sam.support@example.com", "larkspur/concierge/trips"
DENVER = "Lives in Denver, Colorado, and flies out of DEN"


def test_the_austin_ticket_takes_at_most_six_clicks_and_survives_the_agents_next_write(sign_in, demo):
    key = demo.run("key", "add", TRIPS, "--agent", "ticket-bot").strip()
    page, clicks = sign_in(SUPPORT), []
    page.expose_function("noteClick", lambda: clicks.append(1))
    page.add_init_script("addEventListener('click', (event) => event.isTrusted && noteClick(), true)")
    page.reload()

    page.get_by_role("searchbox").click()
    page.keyboard.type("maya.okafor@example.com")
    expect(page.locator(".found-people")).to_contain_text("Maya Okafor")
    page.locator(".row-link", has_text="Lives in Austin").click()
    press(page, "Correct")
    page.get_by_label("Text").fill(DENVER)
    press(page, "Save correction")
    expect(page.locator(".memory-text")).to_have_text(DENVER)
    press(page, "Lock")
    expect(page.locator("#detail .notice.info")).to_contain_text("agents cannot overwrite it")
    assert 4 <= len(clicks) <= 6

    headers = {"Authorization": f"Token {key}"}
    with httpx.Client(base_url=demo.url, headers=headers, trust_env=False, timeout=60) as agent:
        agent.post("/v3/memories/add/", json={"messages": "I live in Austin", "user_id": "cus_1042"}).raise_for_status()
        hits = agent.post("/v2/memories/search/", json={"query": "lives in", "filters": {"user_id": "cus_1042"}})
    served = [hit["memory"].lower() for hit in hits.json()]
    assert DENVER.lower() in served
    assert [text for text in served if "live" in text and "austin" in text] == []
    open_section(page, "Review")
    expect(page.locator(".review", has_text="I live in Austin")).to_contain_text("Withheld, not served")


def test_the_queue_is_worked_by_keyboard(sign_in):
    page = sign_in(SUPPORT)
    page.goto("/review/")
    assert faults(page) == []
    page.goto("/review/?kind=duplicate")
    merged = page.locator(".review", has_text="night train to flying")
    page.keyboard.press("j")
    for _ in range(page.locator(".review").count()):
        if not merged.locator(":focus").count():
            page.keyboard.press("j")
    page.keyboard.press("1")
    expect(merged).to_have_count(0)
    expect(page.locator(".review .row-link:focus")).to_have_count(1)
    page.keyboard.press("Enter")
    expect(page.locator("#detail .memory-text")).to_be_visible()


def test_many_items_are_decided_at_once_after_a_count(sign_in):
    page = sign_in("noor.support@example.com")
    page.goto("/review/?kind=feedback&at=tinderbox/companions/ladle")
    count = page.locator(".review").count()
    page.locator(".review").first.get_by_role("checkbox").check()
    page.get_by_label("Select all").check()
    assert faults(page) == []
    page.locator("#bulk").get_by_role("button", name="Dismiss").click()
    expect(page.get_by_role("heading", level=1)).to_contain_text(f"Dismiss {count} item")
    assert faults(page) == []
    page.get_by_role("button", name="Dismiss").click()
    expect(page.locator(".toast")).to_contain_text(f"Decided {count} item")
    expect(page.locator(".review")).to_have_count(0)
