"""A partner's admin sets up, tests and requires their own provider, which runs on loopback."""

import httpx
import pytest
from playwright.sync_api import expect

from tests.browser.steps import faults, press
from tests.live import Installation
from tests.tenants.sso.conftest import issuer  # noqa: F401

pytestmark = pytest.mark.filterwarnings("ignore:get_jwt_config")


def test_from_an_empty_form_to_the_end_of_passwords(new_page, issuer, tmp_path):  # noqa: F811
    def sign_in_at_provider():
        page.locator("input[name=sub]").fill("ana")
        press(page, "Authorize")

    user = {"email": "ana@example.com", "email_verified": True, "groups": ["memory-admins"]}
    httpx.put(f"{issuer}/users/ana", json=user).raise_for_status()
    installation = Installation(tmp_path, MEMADMIN_PRIVATE_HOSTS="localhost", MEMADMIN_EMBEDDING_MODEL="")
    installation.run("tenant", "add", "acme/bot/web")
    with installation.serve() as server:
        link = installation.run("staff", "add", "first@example.com", "--role", "admin", "--at", "acme/bot/web").strip()
        page = new_page(base_url=server.url)
        page.goto(link)
        press(page, "Sign in")
        page.goto("/settings/sso/")
        client = httpx.post(
            f"{issuer}/oauth2/clients", json={"redirect_uris": [page.locator("pre").inner_text()]}
        ).json()
        page.get_by_label("Issuer").fill(issuer)
        page.get_by_label("Client id").fill(client["client_id"])
        page.get_by_label("Client secret").fill(client["client_secret"])
        press(page, "Save")
        page.get_by_label("Group", exact=True).fill("memory-admins")
        page.get_by_label("Role").select_option("admin")
        press(page, "Add group")
        press(page, "Test it")
        sign_in_at_provider()
        expect(page.locator("main")).to_contain_text("Admin at web")
        assert faults(page) == []

        press(page, "Back to the settings")
        press(page, "sign in through the provider")
        sign_in_at_provider()
        press(page, "Require it")
        expect(page.locator("main")).to_contain_text("Passwords open no role in web")
        assert faults(page) == []

        stranger = new_page(base_url=server.url)
        stranger.goto(page.locator("pre").last.inner_text() + "required/")
        assert faults(stranger) == []
