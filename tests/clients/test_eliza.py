"""Replays the six calls of ElizaOS's Mem0 plugin, as its README describes them. The plugin itself is not run."""

from dataclasses import dataclass, replace

import httpx
import pytest

TENANT_IDS = {"org_id": "acme", "project_id": "bot", "app_id": "web"}


@dataclass
class Plugin:
    http: httpx.Client
    mode: str
    user_id: str
    agent_id: str
    room: str | None
    tenant_ids: dict

    @property
    def owners(self):
        names = {"user": ["user_id"], "agent": ["agent_id"], "both": ["user_id", "agent_id"]}[self.mode]
        return {name: getattr(self, name) for name in names}

    @property
    def shared_ids(self):
        return ({"run_id": self.room} if self.room else {}) | self.tenant_ids

    @property
    def filters(self):
        owners = {"OR": [{name: value} for name, value in self.owners.items()]} if self.mode == "both" else self.owners
        rest = [{name: value} for name, value in self.shared_ids.items()]
        return {"AND": [owners, *rest]} if rest else owners

    def send(self, method, path, **body):
        return self.http.request(method, path, json=body or None).raise_for_status().json()

    def add(self, text):
        body = {"messages": [{"role": "user", "content": text}], "metadata": {"source": "eliza"}, "async_mode": True}
        return self.send("POST", "/v1/memories/", **body, **self.owners, **self.shared_ids)

    def search(self, query, limit=5):
        return self.send("POST", "/v2/memories/search/", query=query, filters=self.filters, limit=limit)

    def get_all(self, **paging):
        return self.send("POST", "/v2/memories/", filters=self.filters, **paging)

    def get(self, memory_id):
        return self.send("GET", f"/v1/memories/{memory_id}/")

    def update(self, memory_id, **changes):
        return self.send("PUT", f"/v1/memories/{memory_id}/", **changes)

    def delete(self, memory_id):
        return self.send("DELETE", f"/v1/memories/{memory_id}/")


@pytest.fixture(scope="module", params=["project", "app"])
def key(request):
    return request.param


@pytest.fixture(scope="module")
def http(server, keys, key):
    with httpx.Client(base_url=server.url, headers={"Authorization": f"Token {keys[key]}"}, timeout=60) as client:
        yield client


def texts(memories):
    return [memory["memory"] for memory in memories]


@pytest.mark.parametrize("tenant_ids", [{}, TENANT_IDS], ids=["no tenant ids", "tenant ids"])
@pytest.mark.parametrize("room", [None, "lobby"], ids=["no room", "room"])
@pytest.mark.parametrize("mode", ["user", "agent", "both"])
def test_the_six_calls_keep_to_the_plugins_scope(http, key, mode, room, tenant_ids, alice, bob, bot):
    plugin = Plugin(http, mode, alice, bot, room, tenant_ids)
    # None of these may be read below.
    replace(plugin, user_id=bob, agent_id=f"{bot}-2").add("Another agent's green tea")
    if mode != "agent":
        replace(plugin, mode="both", user_id=bob).add("Bob's green tea")
    if room:
        replace(plugin, room="attic").add("Green tea in another room")
    if tenant_ids and key == "project":
        replace(plugin, tenant_ids=tenant_ids | {"app_id": "kiosk"}).add("Green tea in another app")

    [added] = plugin.add("Drinks green tea")
    assert (added["event"], added["status"]) == ("ADD", "SUCCEEDED")
    assert added["memory"] == added["data"]["memory"] == "Drinks green tea"
    assert texts(plugin.send("GET", f"/v1/event/{added['event_id']}/")["results"]) == ["Drinks green tea"]
    plugin.add("Drinks coffee")

    found = plugin.search("drinks green tea")
    assert texts(found)[0] == "Drinks green tea"
    assert set(texts(found)) <= {"Drinks green tea", "Drinks coffee"}
    assert texts(plugin.search("drinks green tea", limit=1)) == ["Drinks green tea"]

    listed = texts(plugin.get_all())
    assert sorted(listed) == ["Drinks coffee", "Drinks green tea"]
    assert [texts(plugin.get_all(limit=1, offset=offset)) for offset in range(3)] == [listed[:1], listed[1:], []]

    app_id = "web" if tenant_ids or key == "app" else None
    expected = {"user_id": None, "agent_id": None, "run_id": room, "app_id": app_id} | plugin.owners
    memory = plugin.get(added["id"])
    assert {name: memory[name] for name in expected} == expected
    assert memory["metadata"] == {"source": "eliza"}

    plugin.update(added["id"], memory="Drinks oolong", metadata={"checked": True})
    [hit] = plugin.search("oolong", limit=1)
    assert (hit["id"], hit["memory"], hit["metadata"]) == (added["id"], "Drinks oolong", {"checked": True})

    assert plugin.delete(added["id"])["message"]
    assert texts(plugin.get_all()) == ["Drinks coffee"]
    with pytest.raises(httpx.HTTPStatusError, match="404"):
        plugin.get(added["id"])


def test_both_mode_reads_the_agents_own_memories_too(http, alice, bot):
    plugin = Plugin(http, "both", alice, bot, None, TENANT_IDS)
    plugin.add("Drinks tea")
    replace(plugin, mode="agent").add("Speaks like a pirate")
    assert sorted(texts(plugin.get_all())) == ["Drinks tea", "Speaks like a pirate"]


@pytest.mark.parametrize("name", ["org_id", "project_id"])
def test_another_tenants_id_is_forbidden(http, name, alice, bot):
    plugin = Plugin(http, "user", alice, bot, None, TENANT_IDS | {name: "rival"})
    for call in (lambda: plugin.add("Drinks tea"), lambda: plugin.search("tea"), plugin.get_all):
        with pytest.raises(httpx.HTTPStatusError, match="403") as caught:
            call()
        assert name in caught.value.response.json()["detail"]
    assert replace(plugin, tenant_ids={}).get_all() == []
