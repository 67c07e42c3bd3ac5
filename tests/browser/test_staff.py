from playwright.sync_api import expect

from tests.browser.steps import faults
from tests.tenants.steps import PASSWORD, code_for


def test_someone_is_invited_adds_a_second_step_and_is_removed(sign_in, new_page, demo):
    admin, guest = sign_in("ingrid.admin@example.com"), new_page(base_url=demo.url)
    admin.goto("/settings/staff/")
    admin.get_by_label("Email address").fill("guest@example.com")
    admin.get_by_label("Where").select_option("larkspur")
    admin.get_by_role("button", name="Make invitation link").click()

    guest.goto(admin.locator(".snippet pre").inner_text())
    assert faults(guest) == []
    for label in ("New password", "The same again"):
        guest.get_by_label(label).fill(PASSWORD)
    guest.get_by_role("button", name="Accept invitation").click()
    guest.wait_for_selector(".shell")
    guest.goto("/account/two-step/")
    guest.get_by_label("Code", exact=True).fill(code_for(guest.locator("code").inner_text()))
    guest.get_by_role("button", name="Turn on").click()
    recovery = guest.locator(".snippet pre").inner_text().split()

    guest.context.clear_cookies()
    guest.goto("/sign-in/forgotten/")
    assert faults(guest) == []
    guest.get_by_role("link", name="Back to sign in").click()
    guest.get_by_label("Email address").fill("guest@example.com")
    guest.get_by_label("Password").fill(PASSWORD)
    guest.get_by_role("button", name="Sign in").click()
    guest.get_by_label("Code").fill(recovery[0])
    assert faults(guest) == []
    guest.get_by_role("button", name="Sign in").click()
    guest.wait_for_selector(".shell")

    admin.get_by_role("link", name="Done").click()
    admin.get_by_role("link", name="guest@example.com").click()
    admin.get_by_role("button", name="Remove from staff").click()
    expect(admin.get_by_text("This address has no role here that you manage.")).to_be_visible()
    guest.reload()
    expect(guest.get_by_role("heading", name="Sign in")).to_be_visible()
