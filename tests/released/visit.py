"""Uses a data folder of version 1 on the day that it was made, and prints what staff and an agent are shown."""

import html
import json
import re
from datetime import datetime, timedelta
from pathlib import Path
from urllib.parse import parse_qs, urljoin, urlsplit

import django
import time_machine

django.setup()

from django.test import Client  # noqa: E402
from django.test.utils import setup_test_environment  # noqa: E402
from django.urls import resolve  # noqa: E402

from memadmin.site.periodic_tasks import PERIODIC_TASKS  # noqa: E402
from tests.pages import url  # noqa: E402

FACTS = json.loads((Path(__file__).parent / "v1/facts.json").read_text())
EACH_ONE = ("request", "request_plan", "receipt", "access_export", "person", "tenant")  # Of the rest, one is enough.


def kind(address):
    parts = urlsplit(address)
    route = resolve(parts.path).url_name
    return parts.path if route in EACH_ONE else route, "open" in parse_qs(parts.query)


def crawl(browser):
    """Follow the dashboard's own links, and return each page's status and text."""
    waiting, seen, pages = [url("memories")], set(), {}
    while waiting:
        response = browser.get(address := waiting.pop(), follow=True)
        pages[address] = response.status_code, response.getvalue().decode(errors="replace")
        for link in map(html.unescape, re.findall(r'<a\s[^>]*href="([^"]*)"', pages[address][1])):
            if link.startswith(("/", "?")) and kind(target := urljoin(address, link)) not in seen:
                seen.add(kind(target))
                waiting.append(target)
    return pages


def visit():
    setup_test_environment()
    for periodic_task in PERIODIC_TASKS.values():
        periodic_task.work()
    browser, agent = Client(), Client(headers={"Authorization": f"Token {FACTS['key']}"})
    browser.post(url("account_login"), {"login": "operator@example.com", "password": "a made-up password"})

    def call(path, **body):
        return agent.post(path, {"user_id": "alice", "app_id": "web", **body}, content_type="application/json").json()

    return {
        "pages": crawl(browser),
        "listed": sorted(memory["memory"] for memory in call("/v2/memories/")),
        "found": [memory["memory"] for memory in call("/v2/memories/search/", query="Denver", limit=1)],
        "recalled": [record["text"] for record in call("/agent/v1/recall")["memory_results"]],
        "told_again": call("/v3/memories/add/", messages="Lives in Austin", infer=False)["results"][0],
    }


with time_machine.travel(datetime.fromisoformat(FACTS["made_at"]) + timedelta(minutes=1)):
    print(json.dumps(visit()))
