"""What the browser tests do again and again."""

from axe_playwright_python.sync_playwright import Axe

WCAG = {"runOnly": ["wcag2a", "wcag2aa", "wcag21a", "wcag21aa", "wcag22aa", "best-practice"]}
# `Axe.run` would send the script again for each scheme, and carry back every rule that passed.
VIOLATIONS = "rules => axe.run({...rules, resultTypes: ['violations']}).then(results => results.violations)"


def press(page, name):
    """Click the one button or link with exactly this name."""
    page.get_by_role("button", name=name, exact=True).or_(page.get_by_role("link", name=name, exact=True)).click()


def open_memory(page, words):
    page.goto("/memories/")
    with page.expect_response(lambda response: "q=" in response.url):
        page.get_by_role("searchbox").fill(words)
    page.locator(".row-link:has(mark)", has_text=words).first.click()
    page.wait_for_selector(".memory-text")


def faults(page):
    """What axe finds in light and dark, and whether the page fits a phone."""
    found, size = [], page.viewport_size
    page.evaluate(Axe().axe_script)
    for scheme, rules in (("light", WCAG), ("dark", {"runOnly": ["color-contrast"]})):
        page.emulate_media(color_scheme=scheme)
        violations = page.evaluate(VIOLATIONS, rules)
        found += [f"{scheme}: {each['id']} at {each['nodes'][0]['html'][:200]}" for each in violations]
    page.emulate_media(color_scheme="light")
    page.set_viewport_size({"width": 390, "height": 820})
    if page.evaluate("document.documentElement.scrollWidth") > 390:
        found.append("wider than 390 px")
    page.set_viewport_size(size)
    return found


def open_section(page, name):
    """Click a section in the sidebar, whatever its count."""
    page.get_by_role("navigation", name="Sections").get_by_role("link", name=name).click()
