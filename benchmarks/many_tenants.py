"""Measures an operator's pages among 500 orgs, against the same pages among 50."""

import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from html import unescape

import numpy as np

from benchmarks.bench import Bench, Site, script, settle, timings
from benchmarks.results import Row
from tests.live import Installation

FEW, MANY = 50, 500
TURNS = 20
TARGET = 1.5
# What no link of a section leads to as a plain path.
SEARCHES = {
    "a search for a tenant": "/tenants/?q=partner+04",
    "tenants by name": "/tenants/?sort=name",
    "tenants by memories": "/tenants/?sort=memories",
    "the switcher's search": "/switch/?q=org04",
    "a field's suggestions": "/tenant-options/?may=manage&level=app&q=org04",
    "one app's memories": "/memories/?at=org000/bot/web",
    "a search by words": "/memories/?q=tea",
    "the audit log by person": "/audit/?person=nobody",
}


def tenants(bench: Bench) -> Iterator[Row]:
    for database in bench.databases:
        with serve_orgs(bench, database, FEW) as few, serve_orgs(bench, database, MANY) as many:
            times, sizes = [], []
            for (name, ours), theirs in zip(list_pages(many).items(), list_pages(few).values(), strict=True):
                turns = timings(
                    [(ours, theirs)] * TURNS, lambda both: many.page(both[0]), lambda both: few.page(both[1])
                )
                slow, quick = np.median(turns, axis=0).tolist()
                times.append((name, slow, quick))
                sizes.append((name, len(many.page(ours)) / 1000, len(few.page(theirs)) / 1000))
                yield Row(f"Among {MANY} orgs, {database}: {name}", slow, f"among {FEW}", quick, "ms", TARGET)
            for measure, unit, figures in (("time", "ms", times), ("size", "kB", sizes)):
                name, large, small = max(figures, key=lambda figure: figure[1] / figure[2])
                what = f"Among {MANY} orgs, {database}, the worst {measure}: {name}"
                yield Row(what, large, f"among {FEW}", small, unit, TARGET)


@contextmanager
def serve_orgs(bench: Bench, database: str, orgs: int) -> Iterator[Site]:
    folder = bench.work / f"{database}-{orgs}-orgs"
    shutil.rmtree(folder, ignore_errors=True)
    url = bench.new_database(f"{orgs}_orgs") if database == "PostgreSQL" else None
    installation = Installation(folder, DATABASE_URL=url, DJANGO_SETTINGS_MODULE="memadmin.settings")
    installation.run("staff", "add", "bench@example.com", "--role", "operator")
    script(installation, "org_filling", orgs)
    with installation.serve() as server:
        settle(server)
        site = Site(installation, server, key="", size=orgs)
        site.sign_in()
        yield site


def list_pages(site: Site) -> dict[str, str]:
    """Every page that the sidebar leads to, every page that those link to, and the searches."""

    def links(path: str, pattern: str) -> list[str]:
        return list(dict.fromkeys(map(unescape, re.findall(f'href="({pattern})"', site.page(path)))))

    plain = r"/(?!sign|account|api)[a-z/-]+/"
    sections = filter(None, map(site.landing, links("/memories/", plain)))
    linked = {link for section in sections for link in [section, *links(section, plain)]}
    found = {path: path for path in sorted(filter(None, map(site.landing, linked)))}
    return (
        found
        | SEARCHES
        | {
            "a memory": links("/memories/", '[^"]*open=[^"]*')[0],
            "a person": links("/people/", "/people/[0-9a-f]{32}/")[0],
            "an org": links("/tenants/", r"/tenants/\d+/")[0],
            "an agent": links("/agents/", r"/agents/\d+/")[0],
        }
    )
