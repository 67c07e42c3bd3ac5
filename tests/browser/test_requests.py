"""A privacy request, from support's intake to the auditor's check."""

import json
import re

from playwright.sync_api import expect

from memadmin.core import signatures
from tests.browser.steps import faults, open_section, press


def test_an_erasure_request_goes_from_a_persons_page_to_a_receipt(sign_in):
    support = sign_in("sam.support@example.com")
    support.goto("/people/?q=cus_1508")
    support.locator(".row-link").first.click()
    support.locator("summary", has_text="Privacy").click()
    press(support, "Raise a request")
    support.get_by_label("They ask for").select_option("Erasure")
    press(support, "Raise request")
    reference = re.search(r"REQ-\d+", support.locator(".toast").inner_text())[0]

    page = sign_in("petra.privacy@example.com")
    open_section(page, "Privacy")
    press(page, "Erasure for cus_1508")
    press(page, "Mark as verified")
    press(page, "Preview")
    page.get_by_label("Terms to look for").fill("quetzal")
    press(page, "Find mentions")
    page.get_by_label("Redact").check()
    assert faults(page) == []
    press(page, "Continue")
    page.get_by_label("to confirm").fill("cus_1508")
    assert faults(page) == []
    press(page, "Erase for good")
    expect(page.get_by_role("heading", name="Erased and verified")).to_be_visible()
    assert "cus_1508" not in page.content()

    auditor = sign_in("arun.auditor@example.com")
    press(auditor, "Privacy")
    press(auditor, reference)
    expect(auditor.get_by_text("0 deleted, 1 redacted")).to_be_visible()
    with auditor.expect_download() as download:
        press(auditor, "Signed JSON")
    assert signatures.verify("receipt", json.loads(download.value.path().read_text()))["verified"]
    auditor.emulate_media(media="print")
    expect(auditor.locator(".sidebar")).to_be_hidden()
