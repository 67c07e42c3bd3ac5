from playwright.sync_api import expect

from tests.browser.steps import faults, press
from tests.tenants.brands.test_brands import picture
from tests.tenants.steps import PASSWORD, code_for


def secret_after_reload(page):
    """Return the secret on the page, once a reload has said that it is shown only once."""
    secret = page.locator(".snippet pre").first.inner_text()
    page.reload()
    expect(page.get_by_role("heading", name="shown only once")).to_be_visible()
    assert faults(page) == []
    press(page, "Continue")
    return secret


def test_an_operator_sets_up_moves_and_tidies_a_partner(sign_in, new_page, demo):
    owner, partner = sign_in(), new_page()
    owner.goto("/tenants/new-partner/")
    owner.get_by_label("Name", exact=True).fill("株式会社")
    owner.get_by_label("Project").select_option("tinderbox/companions")
    owner.get_by_label("Start from").select_option("tinderbox/companions/ladle")
    assert faults(owner) == []
    press(owner, "Create app")

    logo = {"name": "logo.png", "mimeType": "image/png", "buffer": picture(colour="teal")}
    owner.get_by_label("Logo", exact=True).set_input_files(logo)
    owner.get_by_label("Accent colour").fill("teal")
    owner.get_by_label("Host name").fill("old.localhost")
    press(owner, "Save and continue")
    expect(owner.get_by_text("The logo that you chose is kept")).to_be_visible()
    assert faults(owner) == []
    owner.get_by_label("Accent colour").fill("#0f766e")
    press(owner, "Save and continue")
    expect(owner.locator(".sidebar .brand-logo")).to_be_visible()

    owner.get_by_label("Their admin's email").fill("aiko@example.com")
    press(owner, "Make invitation link")
    partner.goto(secret_after_reload(owner))
    owner.get_by_role("button", name="Create key").dblclick()
    key = secret_after_reload(owner)
    for label in ("New password", "The same again"):
        partner.get_by_label(label).fill(PASSWORD)
    press(partner, "Accept invitation")

    press(partner, "Agents")
    partner.get_by_role("link", name="assistant", exact=True).click()
    press(partner, "Keys")
    expect(partner.locator(".key-row")).to_have_count(1)
    partner.get_by_role("link", name="Rotate").click()
    press(partner, "Rotate key")
    assert secret_after_reload(partner) != key
    partner.get_by_role("link", name="assistant", exact=True).click()
    partner.get_by_label("Agent", exact=True).get_by_role("link", name="Settings").click()
    partner.get_by_label("Name", exact=True).fill("案内係")
    press(partner, "Rename")
    assert faults(partner) == []
    press(partner, "Delete…")
    assert faults(partner) == []
    partner.get_by_label("to confirm").fill("案内係")
    press(partner, "Delete agent")
    assert owner.request.get("/v1/ping/", headers={"Authorization": f"Token {key}"}).status == 401

    old = partner.url.partition("/agents/")[0]
    partner.goto(f"{old}/account/two-step/")
    partner.get_by_label("Code", exact=True).fill(code_for(partner.locator("code").inner_text()))
    press(partner, "Turn on")
    secret_after_reload(partner)

    partner.goto(f"{old}/settings/brand/")
    partner.get_by_label("Host name").fill("new.localhost")
    press(partner, "Save")
    assert faults(partner) == []
    partner.get_by_label("Stop serving old.localhost").check()
    press(partner, "Save")
    expect(partner.get_by_role("heading", name="Saved, with a new address")).to_be_visible()
    assert partner.locator(".brand-logo").evaluate("logo => logo.naturalWidth") > 0
    assert faults(partner) == []
    press(partner, "Go to the new address")
    assert partner.url.startswith(old.replace("old.", "new.") + "/sign-in/")

    demo.run("staff", "add", "aiko@example.com", "--role", "viewer", "--at", "tinderbox")
    at = owner.url.partition("?")[2]
    owner.goto(f"/settings/staff/?{at}")
    press(owner, "aiko@example.com")
    press(owner, "Make a password reset link")
    secret_after_reload(owner)
    assert faults(owner) == []
    press(owner, "Remove from staff")
    expect(owner.get_by_text("still has access here")).to_be_visible()
    owner.reload()
    expect(owner.get_by_text("still has access here")).to_be_visible()
    assert faults(owner) == []
