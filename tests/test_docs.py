"""Every link in the Markdown files, and every page that the source names, leads somewhere."""

import pkgutil
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
SOURCES = ["memadmin/**/*.py", "benchmarks/**/*.py", "templates/**/*.*", ".env.example", "Dockerfile", "compose.yaml"]
CODE_BLOCK = re.compile(r"^ *```.*?^ *```", re.MULTILINE | re.DOTALL)


def read_prose(page):
    return CODE_BLOCK.sub("", page.read_text())


def find_links(page):
    """Return the targets of the page's relative links and pictures."""
    return re.findall(r"\]\((?!https?:)([^)\s]+)\)", read_prose(page))


def find_anchors(page):
    """Return the anchors that GitHub gives the page's headings."""
    headings = re.findall(r"^#+ (.+)", read_prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def link_exists(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in find_anchors(target))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_anchor_and_picture_exists(page):
    assert [link for link in find_links(page) if not link_exists(page, link)] == []


def test_every_page_that_the_source_names_exists():
    files = [file for pattern in SOURCES for file in ROOT.glob(pattern)]
    links = {link for file in files for link in re.findall(r"docs/[\w/-]+\.md(?:#[\w-]+)?", file.read_text())}
    assert links
    assert [link for link in links if not link_exists(ROOT / "README.md", link)] == []


def test_the_readme_links_to_every_page():
    linked = {ROOT / link.partition("#")[0] for link in find_links(ROOT / "README.md")}
    assert set(ROOT.glob("docs/*.md")) - linked == set()


def test_every_module_and_function_that_the_architecture_names_exists():
    packages = "|".join(path.parent.name for path in ROOT.glob("memadmin/*/__init__.py"))
    names = re.findall(rf"`((?:{packages})(?:\.\w+)+)`", (ROOT / "docs/architecture.md").read_text())
    assert names
    for name in names:
        pkgutil.resolve_name(f"memadmin.{name}")
