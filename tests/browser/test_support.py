"""The main flows of support staff."""

import re

import httpx
from playwright.sync_api import expect

from tests.browser.steps import faults, open_memory, press

SUPPORT = "sam.support@example.com"


def test_an_email_address_leads_to_a_correction_that_shows_as_a_diff(sign_in):
    page = sign_in(SUPPORT)
    page.keyboard.press("/")
    page.keyboard.type("Daniel.Reyes@EXAMPLE.com")
    expect(page.locator(".found-people")).to_contain_text("Daniel Reyes")
    page.locator(".row-link", has_text="based in Sacramento").click()
    press(page, "Correct")
    page.get_by_label("Text").fill("Is based in Fresno, but will drive to Oakland for a direct flight")
    page.get_by_label("Ticket").fill("SUP-77")
    press(page, "Save correction")

    expect(page.locator(".diff del")).to_have_text("Sacramento")
    expect(page.locator(".diff ins")).to_have_text("Fresno")
    assert faults(page) == []

    press(page, "Go back to revision 1")
    expect(page.locator(".memory-text")).to_contain_text("Sacramento")


def test_two_people_editing_at_once_get_a_conflict_that_keeps_what_they_typed(sign_in):
    first, second = sign_in(), sign_in(SUPPORT)
    for page, text in ((first, "Wants a window seat"), (second, "Wants an exit row")):
        open_memory(page, "aisle seat on any flight")
        press(page, "Correct")
        page.get_by_label("Text").fill(text)
    press(first, "Save correction")
    expect(first.locator(".memory-text")).to_have_text("Wants a window seat")
    press(second, "Save correction")

    expect(second.get_by_role("alert")).to_contain_text("Wants a window seat")
    expect(second.get_by_label("Text")).to_have_value("Wants an exit row")
    assert faults(second) == []
    press(second, "Save correction")
    expect(second.locator(".memory-text")).to_have_text("Wants an exit row")


def test_a_delete_is_undone_from_its_toast(page):
    open_memory(page, "twin toddlers")
    press(page, "Delete")
    expect(page.locator(".toast")).to_contain_text("Moved to the trash")
    expect(page.locator(".row-link", has_text="twin toddlers")).to_have_count(0)
    press(page, "Undo")
    expect(page.locator(".row-link", has_text="twin toddlers")).to_have_count(1)


def test_deleting_for_good_has_a_word_typed(page):
    open_memory(page, "spotting scope")
    press(page, "Delete")
    page.wait_for_selector(".toast")
    press(page, "Trash")
    page.locator(".row-link", has_text="spotting scope").click()
    press(page, "Delete for good")
    page.get_by_label("Type “delete” to confirm").fill("delete")
    press(page, "Delete for good")
    expect(page.locator(".toast")).to_contain_text("Deleted for good")
    expect(page.locator("main")).not_to_contain_text("spotting scope")


def test_all_that_match_are_counted_then_tagged_then_undone(page):
    page.goto("/memories/?at=tinderbox")
    total = page.locator(".count").inner_text()
    page.get_by_label("Select", exact=True).check()
    page.get_by_label(f"Select all {total} that match").check()
    press(page, "Tag")
    expect(page.get_by_role("heading", level=1)).to_have_text(f"Tag {total} memories?")
    assert faults(page) == []
    page.get_by_label("Tag", exact=True).fill("checked")
    press(page, f"Tag {total} memories")

    expect(page.get_by_role("heading", level=1)).to_have_text(re.compile(r"^\s*Tagged \d+ memories\s*$"))
    assert faults(page) == []
    press(page, "Undo all")
    expect(page.get_by_text(re.compile(r"^\s*Removed the tag from \d+ memories\.?\s*$"))).to_be_visible()
    page.goto("/memories/?tag=checked")
    expect(page.locator(".empty")).to_contain_text("No memory matches these filters")


def test_the_keyboard_moves_selects_opens_and_edits(page):
    page.goto("/memories/")
    second = page.locator(".row-link").nth(1).inner_text()
    for key in ("j", "j", "j", "k", "x", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("[data-selected]")).to_have_text("1 selected")
    expect(page.locator(".memory-text")).to_have_text(second)
    page.keyboard.press("e")
    expect(page.get_by_label("Text", exact=True)).to_be_focused()


def test_reload_and_back_keep_the_search_and_the_open_memory(page):
    open_memory(page, "guesthouse in Oaxaca")
    page.reload()
    expect(page.get_by_role("searchbox")).to_have_value("guesthouse in Oaxaca")
    expect(page.locator(".memory-text")).to_contain_text("guesthouse")
    page.go_back()
    expect(page.locator(".memory-text")).to_have_count(0)
    expect(page.get_by_role("searchbox")).to_have_value("guesthouse in Oaxaca")


def test_a_correction_needs_no_javascript(sign_in):
    page = sign_in(java_script_enabled=False)
    page.get_by_role("searchbox").fill("mole negro")
    page.keyboard.press("Enter")
    page.locator(".row-link:has(mark)", has_text="mole negro").click()
    press(page, "Correct")
    page.get_by_label("Text").fill("Is still thinking about the mole verde")
    press(page, "Save correction")
    expect(page.locator(".memory-text")).to_have_text("Is still thinking about the mole verde")


def test_a_failed_request_says_so(page):
    page.route("**/memories/*", lambda route: route.abort())
    page.locator(".row-link").first.click()
    expect(page.locator(".toast.failed")).to_contain_text("The server cannot be reached")


def test_an_expired_login_leads_to_the_sign_in_page(page):
    page.context.clear_cookies()
    page.locator(".row-link").first.click()
    expect(page).to_have_url(re.compile("/sign-in/"))
    expect(page.locator(".shell")).to_have_count(0)


def test_a_tickets_link_offers_namesakes_and_fills_the_correction(page):
    page.goto("/go?person=alex&ticket=SUP-9")
    assert faults(page) == []
    page.get_by_role("link", name="Alexandra Meier").click()
    page.locator(".row-link[href*='open=']:not([href*='/traces/'])").first.click()
    page.get_by_role("link", name="Correct", exact=True).click()
    expect(page.get_by_label("Ticket")).to_have_value("SUP-9")


def test_from_a_tickets_link_a_correction_that_stays_takes_three_clicks(sign_in, demo):
    key = demo.run("key", "add", "larkspur/concierge/trips", "--agent", "desk-bot").strip()
    with httpx.Client(
        base_url=demo.url, headers={"Authorization": f"Token {key}"}, trust_env=False, timeout=60
    ) as agent:
        fact = {"messages": "Lives in Lisbon", "user_id": "cus_9001", "categories": ["home"]}
        agent.post("/v3/memories/add/", json=fact).raise_for_status()
        page = sign_in(SUPPORT)

        page.goto("/go?person=cus_9001&ticket=SUP-12")
        page.locator(".beliefs").get_by_role("link", name="Correct").click()
        expect(page.get_by_label("Text")).to_be_focused()
        page.get_by_label("Text").fill("Lives in Porto")
        expect(page.get_by_label("Ticket")).to_have_value("SUP-12")
        assert faults(page) == []
        press(page, "Save correction")

        expect(page.locator(".earlier")).to_have_text("Corrected from Lives in Lisbon")
        agent.post("/v3/memories/add/", json=fact).raise_for_status()
        served = agent.post("/v2/memories/", json={"filters": {"user_id": "cus_9001"}}).json()
    assert [row["memory"] for row in served] == ["Lives in Porto"]
