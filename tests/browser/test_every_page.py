"""Follows the dashboard's own links, and runs axe on one page of each kind that they lead to."""

from types import SimpleNamespace
from urllib.parse import parse_qs, urlsplit

import pytest
from django.urls import URLPattern, get_resolver, resolve
from playwright.sync_api import expect

from memadmin.core.web.links import get_route_name
from tests.browser.steps import faults
from tests.test_routes import ROUTES

pytestmark = pytest.mark.sqlite  # They are slow, and about markup. `test_routes` opens each page on both.

# No link leads to these pages. `test_pages_that_no_link_leads_to` has the first three, and the flows have the rest.
UNLINKED = {"account_login", "account_logout", "account_inactive", "sign_in_link", "batch", "memory", "upload", "copy"}
UNLINKED |= {"switch"}  # In `test_many_tenants`.
UNLINKED |= {"partner_brand", "partner_admin", "partner_key"}  # In `test_partner`.
UNLINKED |= {"go"}  # In `test_support`.
UNLINKED |= {"rollback"}  # In `test_undo`.
UNLINKED |= {"removed_member"}  # In `test_operators`.
UNLINKED |= {"request_plan"}  # Only a request at one stage leads to it.
# These only redirect, take a POST, or answer with a fragment or a file.
UNLINKED |= {"sign_in_code", "forgot_password", "invitation"}  # In `test_staff`.
UNLINKED |= {"open_person", "open_memory"}  # Nothing is masked from an operator. In `test_brands_and_masking`.
UNLINKED |= {"sso_required", "choose_account", "tenant_sso_return"}  # In `test_sso`.
UNLINKED |= {"decide_many"}  # In `test_review`.
UNLINKED |= {name for name in ROUTES if name.startswith("portal") and name != "portal_settings"}  # In `test_portal`.
NOT_PAGES = {
    *("tenant_sso_start", "sso_groups", "sso_rule", "sso_remove", "demo_portal"),
    *("sso_start", "sso_return", "end_sessions", "answer_invitation", "totp_rule"),
    *("privacy", "approval_rule", "release_hold", "access_export", "receipt_json", "audit_export"),
    *("healthz", "readyz", "metrics", "first_memory", "backend_health", "account_change_password"),
    *("tenant_options", "brand_image", "brand_style", "close_person"),
    *("run_rule", "remove_rule"),
    *("rotate_secret", "retract", "reinstate", "lock", "unlock", "decide"),
    *("recount", "recount_overview", "dismiss_notices", "usage_csv", "suspend_tenant"),
    *("revert", "delete", "restore", "draft_batch", "undo_batch", "export", "unlink_alias"),
}
# A link in an SVG has no plain `href`.
ADDRESSES = "links => links.map(link => new URL(link.getAttribute('href'), location).href)"


def routes(resolver):
    for entry in resolver.url_patterns:
        if isinstance(entry, URLPattern):
            yield entry.name
        elif entry.namespace != "api":
            yield from routes(entry)


def kind(url):
    """A route looks different with an item open beside it, on another tab, and in one tenant."""
    parts = urlsplit(url)
    query = parse_qs(parts.query)
    request = SimpleNamespace(resolver_match=resolve(parts.path))
    return get_route_name(request), ("open" in query, "tab" in query), query.get("at", [""])[0].count("/") == 1


def test_every_page_passes_axe_in_light_and_dark_and_fits_a_phone(page, demo):
    waiting, queued, checked, found = [page.url], {kind(page.url)}, set(), {}
    while waiting:
        response = page.goto(waiting.pop(0))
        assert response.ok, page.url
        for url in page.eval_on_selector_all("a[href]:not([download], [rel=nofollow])", ADDRESSES):
            if url.startswith(demo.url) and kind(url) not in queued and not kind(url)[0].startswith("api:"):
                queued.add(kind(url))
                waiting.append(url)
        if kind(page.url)[:2] not in checked:
            checked.add(kind(page.url)[:2])
            found[page.url] = faults(page)

    assert {url: some for url, some in found.items() if some} == {}
    assert set(routes(get_resolver())) - {name for name, _ in checked} - UNLINKED - NOT_PAGES == set()


def test_pages_that_no_link_leads_to(page, new_page, demo):
    stranger = new_page(base_url=demo.url)
    for window, url in [(stranger, "/sign-in/"), (stranger, "/account/inactive/"), (page, "/sign-out/"), (page, "/x")]:
        window.goto(url)
        assert faults(window) == [], url


def test_popovers_and_empty_states(page):
    page.goto("/memories/?tag=nothing-has-this")
    page.get_by_text("Filter", exact=True).click()
    assert faults(page) == []
    page.keyboard.press("Escape")
    page.keyboard.press("?")
    assert faults(page) == []


def test_htmx_can_pick_a_part_from_a_whole_page(page):
    """As a page that shows a job's progress does. Nothing in the answer may break the open page's CSP."""
    page.evaluate("htmx.ajax('GET', '/people/', {target: 'h1', select: 'h1', swap: 'outerHTML'})")

    expect(page.get_by_role("heading", level=1)).to_have_text("People")


def test_the_check_itself_finds_faults(new_page):
    page = new_page()
    page.set_content('<img src="x.png"><p style="color: #eee; width: 500px">Pale and wide</p>')

    found = {fault.partition(" at ")[0] for fault in faults(page)}

    assert {"light: image-alt", "dark: color-contrast", "wider than 390 px"} <= found
