import subprocess

from playwright.sync_api import expect

from tests.browser.steps import faults, press
from tests.live import Installation


def test_the_printed_link_leads_to_a_first_memory(new_page, tmp_path):
    with Installation(tmp_path, MEMADMIN_EMBEDDING_MODEL="").serve() as server:
        page = new_page()
        page.goto(server.link)
        assert faults(page) == []
        page.get_by_label("Email address").fill("olga@example.com")
        page.get_by_label("Password").fill("a long and unusual phrase")
        press(page, "Create account")
        page.get_by_label("Organisation").fill("株式会社")
        page.get_by_label("Project", exact=True).fill("Help desk")
        press(page, "Create project")
        press(page, "Create key")
        snippet = page.locator(".snippet", has_text="curl").locator("pre").inner_text()
        assert faults(page) == []

        subprocess.run(["bash", "-c", snippet], check=True, capture_output=True)

        memory = page.get_by_role("link", name="See it").get_attribute("href")
        page.reload()
        press(page, "Continue")
        expect(page.get_by_role("row", name="assistant").get_by_role("cell", name="1", exact=True)).to_be_visible()
        page.goto(server.url + memory)
        expect(page.locator(".memory-text")).to_have_text("I am allergic to peanuts.")
        expect(page.locator("#detail")).to_contain_text("assistant")
