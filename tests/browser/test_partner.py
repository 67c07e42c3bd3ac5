import subprocess
from pathlib import Path

from playwright.sync_api import expect

from tests.browser.steps import faults, press
from tests.tenants.steps import PASSWORD


def test_a_partner_goes_live_is_suspended_and_leaves_with_a_receipt(sign_in, new_page, demo):
    owner, partner = sign_in("joy.admin@example.com"), new_page(base_url=demo.url)
    press(owner, "Tenants")
    press(owner, "New tenant")
    owner.get_by_label("Name", exact=True).fill("Quill & Co")
    owner.get_by_label("Start from").select_option("tinderbox/companions/ladle")
    press(owner, "Create app")

    owner.get_by_label("Product name").fill("Quill Notes")
    owner.get_by_label("Accent colour").fill("#7c3aed")
    expect(owner.get_by_role("region", name="Preview")).to_contain_text("Quill Notes")
    assert faults(owner) == []
    press(owner, "Save and continue")

    owner.get_by_label("Their admin's email").fill("quinn@example.com")
    press(owner, "Make invitation link")
    invitation = owner.locator(".snippet pre").inner_text()
    assert faults(owner) == []
    press(owner, "Continue")

    owner.get_by_label("Agent's name").fill("scribe")
    press(owner, "Create key")
    curl = ["bash", "-c", owner.locator(".snippet", has_text="curl").locator("pre").inner_text()]
    assert faults(owner) == []
    subprocess.run(curl, check=True, capture_output=True)
    expect(owner.get_by_text("The first memory has arrived.")).to_be_visible()

    partner.goto(invitation)
    for label in ("New password", "The same again"):
        partner.get_by_label(label).fill(PASSWORD)
    press(partner, "Accept invitation")
    expect(partner.locator(".sidebar .brand")).to_contain_text("Quill Notes")
    press(partner, "Memories")
    expect(partner.locator(".row-link")).to_have_text(["I am allergic to peanuts."])
    press(partner, "Tenants")
    expect(partner.locator(".row-link")).to_have_text(["Quill & Co"])
    assert "ladle" not in partner.content().lower()

    press(owner, "Go to Quill & Co")
    press(owner, "Suspend")
    expect(owner.get_by_role("button", name="Resume")).to_be_visible()
    partner.reload()
    expect(partner.get_by_text("access is suspended")).to_be_visible()
    assert b"suspended" in subprocess.run(curl, check=True, capture_output=True).stdout

    press(owner, "Delete…")
    with owner.expect_download() as export:
        press(owner, "JSON Lines")
    assert "peanuts" in Path(export.value.path()).read_text()
    owner.get_by_label("to confirm").fill("Quill & Co")
    press(owner, "Delete for good")
    expect(owner.get_by_role("heading", name="Erased and verified")).to_be_visible()
    assert faults(owner) == []
    press(owner, "Receipt")
    expect(owner.locator("main")).to_contain_text("quill-co")
