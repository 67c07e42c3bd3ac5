"""Runs the examples of the guides for other systems against a live server, as `test_guides` does for agents'."""

import asyncio
import json
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import httpx
import pytest

from tests.clients.test_guides import EXAMPLE, cut
from tests.conftest import lacking
from tests.fakes.receiver import FakeReceiver
from tests.live import PATIENCE_SECONDS, wait_for

DOCS = Path(__file__).parents[2] / "docs"


@pytest.fixture
def follow(site, server, keys):
    """Runs a page's `sh` blocks in one shell, checks the answers that it shows, and returns what each printed."""
    if not (shutil.which("curl") and shutil.which("jq")):
        lacking("curl and jq")

    def follow(page, *more, **variables):
        examples = [*EXAMPLE.findall((DOCS / page).read_text()), *((commands, "") for commands in more)]
        script = f'set -e\nmemadmin() {{ {shlex.join(site.command)} "$@"; }}\n'
        script += "printf '\\0'\n".join(commands for commands, _ in examples)
        env = site.env | {"URL": server.url, "no_proxy": "*"} | variables
        done = subprocess.run(["sh", "-c", script], env=env, capture_output=True, text=True, timeout=PATIENCE_SECONDS)
        assert done.returncode == 0, done.stderr
        printed = done.stdout.split("\0")
        for out, (_, shown) in zip(printed, examples, strict=True):
            if shown:
                assert cut(json.loads(out), json.loads(shown)) == json.loads(shown)
        return printed

    return follow


def define(page, name):
    [code] = re.findall(r"^```python\n(.*?)^```", (DOCS / page).read_text(), re.MULTILINE | re.DOTALL)
    exec(code, names := {})
    return names[name]


@pytest.fixture
def agent(server, keys):
    with httpx.Client(
        base_url=server.url, headers={"Authorization": f"Token {keys['app']}"}, trust_env=False
    ) as client:
        yield client


@pytest.mark.parametrize("page", ["management-api.md", "siem.md"])
def test_the_examples_give_the_answers_shown(follow, page):
    assert all(follow(page))


def test_automating_erasure(follow, agent):
    agent.post("/v3/memories/add/", json={"messages": "Keeps bees", "user_id": "cus_77"})
    agent.put("/agent/v1/people/cus_77", json={"email": "dana@example.com"})
    follow("automating-erasure.md")
    assert agent.get("/v1/memories/?user_id=cus_77").json() == []


def test_provisioning_twice(follow):
    first, second = (json.loads(follow("provisioning.md")[1]) for _ in range(2))
    assert (first["key"].startswith(first["prefix"]), second) == (True, first | {"key": None})


def test_webhooks(follow, agent, alice):
    with FakeReceiver() as receiver:
        [made] = follow("webhooks.md", RECEIVER=receiver.url)
        agent.post("/v3/memories/add/", json={"messages": "Keeps bees", "user_id": alice})
        wait_for(lambda: receiver.requests, "the delivery")
    [sent] = receiver.requests
    assert (
        define("webhooks.md", "receive")(json.loads(made)["secret"], sent.content, dict(sent.headers)) == "Keeps bees"
    )


def test_mcp(follow, server, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    key = follow("mcp.md", 'printf %s "$KEY"')[-1]
    assert asyncio.run(define("mcp.md", "remember_and_search")(server.url, key)) == ["Prefers night trains"]
