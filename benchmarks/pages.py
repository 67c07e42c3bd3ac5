"""Measures the dashboard's pages in the largest store, against the same pages in a small one."""

import re
import time
from collections.abc import Iterator
from html import unescape
from itertools import cycle, islice
from urllib.parse import quote

from benchmarks.bench import SMALL, Bench, Site, p95s
from benchmarks.results import Row

# The hardest filters, since no early match ends the search.
FRUITLESS = (
    "tag=none",
    "kind=none",
    "namespace=none",
    "memory_class=working",
    "expiry=expired",
    "updated_to=2001-01-01",
    "metadata=a%3E3",
)


def pages(bench: Bench) -> Iterator[Row]:
    for database in bench.databases:
        with bench.site(database, SMALL) as small, bench.site(database, bench.largest) as large:
            for (name, ours), theirs in zip(
                addresses(bench, large).items(), addresses(bench, small).values(), strict=True
            ):
                turns = list(islice(zip(cycle(ours), cycle(theirs)), 40))
                times = p95s(turns, lambda both: large.page(both[0]), lambda both: small.page(both[1]))
                yield Row(f"Pages at {large.size:,}, {database}: {name}", times[0], f"at {SMALL:,}", times[1], "ms", 2)


def addresses(bench: Bench, site: Site) -> dict[str, list[str]]:
    """Every page that the sidebar and its tabs lead to, and the searches, filters and deep pages of the lists."""

    def links(path: str, pattern: str) -> list[str]:
        return list(dict.fromkeys(map(unescape, re.findall(f'href="({pattern})"', site.page(path)))))

    site.sign_in()
    plain = r"/(?!sign|account|api)[a-z/-]+/"
    sections = filter(None, map(site.landing, links("/memories/", plain)))
    reached = (site.landing(link) for section in sections for link in [section, *links(section, plain)])
    found = {path: [path] for path in reached if path}
    words = [f"/memories/?q={quote(text)}" for text in [*bench.questions[::20], "support", "fam"]]
    earlier = time.strftime("%Y-%m-%d", time.gmtime(time.time() - 300 * 86400))
    return found | {
        "a search by words": words,
        "its second page": [onward for path in words[:8] for onward in links(path, '[^"]*after=[^"]*')[:1]],
        "a search for a person": [f"/memories/?q=user-{n}" for n in range(20)],
        "a filter by agent": ["/memories/?agent=bot-0"],
        "a filter by category": ["/memories/?category=health"],
        **{f"a filter that finds nothing: {query}": [f"/memories/?{query}"] for query in FRUITLESS},
        "a deep page of memories": links(f"/memories/?created_to={earlier}", '[^"]*after=[^"]*')[:1],
        "a memory": links("/memories/", '[^"]*open=[^"]*')[:20],
        "a person": links("/people/", "/people/[0-9a-f]{32}/"),
        "the audit log by action": ["/audit/?action=memory.added"],
        "the audit log by person": [f"/audit/?person=user-{n}" for n in range(20)],
        "the audit log's reads": ["/audit/?kind=reads"],
        "the audit log's refusals": ["/audit/?outcome=refused"],
        "the audit log by day": [f"/audit/?until={earlier}"],
        "the audit log from a day": [f"/audit/?since={earlier}"],
        "a rare action from a day": [f"/audit/?action=memory.deleted&since={earlier}"],
        "refusals of a common action": ["/audit/?outcome=refused&action=memory.added"],
        "a deep page of the audit log": links(f"/audit/?until={earlier}", '[^"]*after=[^"]*')[:1],
        "who saw a person": [f"/audit/readers/?person=user-{n}" for n in range(20)],
    }
