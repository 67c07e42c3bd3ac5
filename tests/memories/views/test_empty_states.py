import pytest

from memadmin.core.access import COMMAND
from memadmin.memories.write import trash
from tests.api.conftest import any_backend  # noqa: F401
from tests.factories import MemoryFactory
from tests.pages import listed, person_url, url


def remedies(client, address):
    response = client.get(address)
    found = {each.label: each.count.value for each in response.context["remedies"]}
    assert all(label in response.text for label in found)
    return found


@pytest.fixture
def memory(app, other_app, other_project):
    MemoryFactory(tenant=other_app, memory="Likes jam", user_id="bob")
    MemoryFactory(tenant=other_project, memory="Likes jam")
    trash.delete_memory(COMMAND, MemoryFactory(tenant=app, memory="Owns a kayak").handle)
    MemoryFactory(tenant=app, memory="Likes coffee")
    return MemoryFactory(tenant=app, memory="Likes tea", agent_id="bot")


def test_each_change_finds_as_many_as_it_says(any_backend, memory, support):  # noqa: F811
    address = url("memories", person="alice", agent="other")
    assert remedies(support, address) == {"Remove the filter “Agent”": 2}
    assert sorted(listed(support.get(support.get(address).context["remedies"][0].url))) == ["Likes coffee", "Likes tea"]


@pytest.mark.parametrize(
    ("route", "query", "expected"),
    [
        ("memories", {"person": "bot"}, {"Filter by this id as the agent": 1, "Remove the filter “Person”": 3}),
        ("memories", {"q": "jam", "at": "acme/bot/web"}, {"Look in all tenants": 1, "Clear the search": 2}),
        ("memories", {"q": "kayak"}, {"Look in the trash": 1, "Clear the search": 3}),
        ("memories", {"tag": "x", "run": "y"}, {}),
        ("trash", {"q": "tea"}, {"Search the memories": 1, "Clear the search": 1}),
        ("people", {"q": "bob", "at": "acme/bot/web"}, {"Look in all tenants": 1, "Clear the search": 1}),
        (
            "audit",
            {"action": "memory.deleted", "person": "bob"},
            {"Remove the filter “Action”": 1, "Remove the filter “Person”": 1},
        ),
        ("tenants", {"q": "kiosk", "at": "acme/bot/web"}, {"Look in all tenants": 1, "Clear the search": 1}),
    ],
)
def test_an_empty_list_names_the_changes_that_find_something_in_reach(memory, project, sign_in, route, query, expected):
    assert remedies(sign_in("admin", project), url(route, **query)) == expected


def test_an_empty_timeline_does_too(memory, support):
    assert remedies(support, person_url(memory, run="x")) == {"Remove the filter “Run”": 2, "Look in the trash": 1}
