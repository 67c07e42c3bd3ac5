from playwright.sync_api import expect

from tests.browser.steps import faults, press


def test_a_bad_run_is_previewed_and_undone(sign_in):
    page = sign_in("sam.support@example.com")
    press(page, "Undo a bad run")
    page.get_by_label("Agent or key").select_option(label="crm-sync: all its keys")
    press(page, "Preview")
    page.get_by_role("link", name="Changed by it").click()
    expect(page.locator(".diff ins").first).to_contain_text("quiet")
    assert faults(page) == []

    press(page, "Undo 5")

    expect(page.get_by_role("heading", level=1)).to_have_text("Undid the changes to 5 memories")
    page.goto("/memories/?q=cus_1377")
    expect(page.locator(".row-link")).to_have_count(5)  # Three restored, and two that staff wrote.
    expect(page.locator(".row-link", has_text="Turin")).to_have_count(1)
