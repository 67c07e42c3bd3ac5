"""Take the manual's screenshots from a fresh demo. Run it with `uv run python docs/screenshots.py`."""

import io
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urljoin

from PIL import Image
from playwright.sync_api import Page, expect, sync_playwright

IMAGES = Path(__file__).parent / "images"
WIDTH = 1280
expect.set_options(timeout=30_000)


@contextmanager
def serve_demo() -> Iterator[str]:
    """Serve the demo on loopback from a temporary folder, and yield its sign-in link."""
    with tempfile.TemporaryDirectory() as folder:
        env = {name: value for name, value in os.environ.items() if not name.startswith("MEMADMIN_")}
        env |= {"MEMADMIN_DATA_DIR": folder, "MEMADMIN_ENV_FILE": ""}
        command = [sys.executable, "-m", "memadmin", "serve", "--demo", "--port", "0"]
        with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) as server:
            try:
                link = server.stdout.readline().strip() if server.stdout else ""
                if not link:
                    sys.exit("The demo did not start.")
                yield link
            finally:
                server.terminate()


def press(page: Page, name: str) -> None:
    """Click the button or link with exactly this name, and wait for the answer."""
    button = page.get_by_role("button", name=name, exact=True)
    link = page.get_by_role("link", name=name, exact=True)
    button.or_(link).first.click()
    page.wait_for_load_state("networkidle")


def open_memory(page: Page, query: str, text: str) -> None:
    """Search from the list of memories, and open the one that has this text."""
    press(page, "Memories")
    with page.expect_response(lambda response: "q=" in response.url):
        page.get_by_role("searchbox").fill(query)
    page.locator(".row-link", has_text=text).first.click()
    expect(page.locator(".memory-text")).to_contain_text(text)


def save(page: Page, name: str, height: int = 720) -> None:
    """Save a picture of the window."""
    page.set_viewport_size({"width": WIDTH, "height": height})
    page.mouse.move(0, 0)
    save_image(capture(page), name)


def capture(page: Page) -> Image.Image:
    """Return what the window shows."""
    return Image.open(io.BytesIO(page.screenshot(animations="disabled"))).convert("RGB")


def save_image(image: Image.Image, name: str) -> None:
    """Save a PNG of 256 colours, which keeps the repository small."""
    image = image.quantize(256, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE)
    image.save(IMAGES / f"{name}.png", optimize=True)


def shoot_support(page: Page) -> None:
    """Take the pictures of support.md and the README."""
    expect(page.get_by_text("Overdue privacy requests").first).to_be_visible()
    save(page, "home")

    open_memory(page, "lives in Austin", "Lives in Austin")
    save(page, "dashboard")

    page.goto(urljoin(page.url, "/go?person=maya.okafor@example.com&ticket=SUP-2417"))
    page.locator(".row", has_text="Lives in Austin").get_by_role("link", name="Correct").click()
    page.get_by_label("Text").fill("Lives in Denver, Colorado, and flies out of DEN")
    save(page, "support-correct", height=1000)

    press(page, "Save correction")
    expect(page.locator(".earlier").first).to_be_visible()
    press(page, "Undo a bad run")
    page.get_by_label("Agent or key").select_option(label="crm-sync: all its keys")
    press(page, "Preview")
    page.get_by_role("link", name="Changed by it").click()
    expect(page.locator(".diff").first).to_be_visible()
    save(page, "support-undo", height=820)


def shoot_portal(page: Page) -> None:
    """Take the picture of portal.md: three phone screens side by side."""
    page.goto(urljoin(page.url, "/go?person=maya.okafor@example.com"))
    with page.expect_popup() as popup:
        press(page, "See their own page")
    phone = popup.value
    phone.set_viewport_size({"width": 390, "height": 720})
    sheet = Image.new("RGB", (WIDTH, 760), "#d0d0d8")
    for column, steps in enumerate([["Show my memories"], ["Correct"], ["Cancel", "Your choices"]]):
        for name in steps:
            press(phone, name)
        phone.mouse.move(0, 0)
        sheet.paste(capture(phone), (27 + 418 * column, 20))
    save_image(sheet, "portal")


def shoot_search(page: Page) -> None:
    """Take the pictures of superseding.md and search.md."""
    open_memory(page, "Antwerp", "Moved to Antwerp")
    save(page, "superseded")

    press(page, "Settings")
    page.get_by_role("link", name="Search", exact=True).click()
    save(page, "search-settings")


def shoot_privacy(page: Page) -> None:
    """Take the pictures of privacy.md."""
    page.goto(urljoin(page.url, "/privacy/"))
    save(page, "privacy-requests")

    press(page, "Erasure for alex")
    press(page, "Preview")
    page.get_by_label("Alex Whitfield").check()
    save(page, "privacy-preview")


def shoot_operating(page: Page) -> None:
    """Take the pictures of operating.md."""
    press(page, "Tenants")
    save(page, "operating-tenants")

    press(page, "New tenant")
    page.get_by_label("Name", exact=True).fill("Globex")
    page.get_by_label("Project").select_option("tinderbox/companions")
    page.get_by_label("Start from").select_option("tinderbox/companions/ladle")
    save(page, "operating-new-partner")

    press(page, "Create app")
    page.get_by_label("Accent colour").fill("#0f766e")
    page.get_by_label("Product name").fill("Globex Assist")
    expect(page.get_by_text("Globex Assist").first).to_be_visible()
    save(page, "operating-brand")


def shoot_integrations(page: Page) -> None:
    """Take the pictures of sso.md, alerts.md and webhooks.md."""
    page.goto(urljoin(page.url, "/settings/sso/?at=larkspur"))
    save(page, "sso", height=1220)

    page.goto(urljoin(page.url, "/alerts/"))
    save(page, "alerts")

    page.goto(urljoin(page.url, "/webhooks/"))
    press(page, "Help desk")
    save(page, "webhook")


def main() -> None:
    """Sign in to a new demo as its operator, and take every picture."""
    IMAGES.mkdir(exist_ok=True)
    with serve_demo() as link, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": WIDTH, "height": 720}, locale="en-GB", timezone_id="UTC")
        page.goto(link)
        press(page, "Sign in")
        shoot_support(page)
        shoot_portal(page)
        shoot_search(page)
        shoot_integrations(page)
        shoot_privacy(page)
        shoot_operating(page)


if __name__ == "__main__":
    main()
