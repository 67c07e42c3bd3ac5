import pytest

from tests.agents.calling import refusals
from tests.factories import MemoryFactory


@pytest.fixture(autouse=True)
def _memories(app, other_app):
    MemoryFactory(tenant=app, memory="a", agent_id="bot")
    MemoryFactory(tenant=other_app, memory="b", run_id="r1")
    MemoryFactory(tenant=app, memory="c", user_id="team/bob")


def test_entities_are_listed_with_their_totals(api):
    page = api.get("/v1/entities/")
    assert [(each["type"], each["name"], each["total_memories"]) for each in page["results"]] == [
        *[("user", "alice", 2), ("user", "team/bob", 1), ("agent", "bot", 1)],
        *[("app", "kiosk", 1), ("app", "web", 2), ("run", "r1", 1)],
    ]
    assert [page[f"total_{name}"] for name in ("users", "agents", "apps", "runs")] == [2, 1, 2, 1]
    assert api.get("/v1/entities/?page=2&page_size=4")["results"] == page["results"][4:]


@pytest.mark.parametrize("path", ["/v2/entities/user/alice/", "/v1/entities/user/alice/", "/v2/entities/app/web/"])
def test_deleting_an_entity_needs_allow_wipe(api, path):
    api.delete(path, status=403)
    assert (api.everything(), refusals()) == (["a", "b", "c"], ["needs_wipe"])


@pytest.mark.parametrize("name", ["team/bob", "team%2Fbob"])
def test_a_name_may_hold_a_slash(wiper, name):
    assert wiper.delete(f"/v2/entities/user/{name}/")["count"] == 1
    assert wiper.delete(f"/v2/entities/user/{name}/")["count"] == 0
    assert wiper.everything() == ["a", "b"]


def test_v1_deletes_by_the_id_in_the_list(wiper):
    alice = wiper.get("/v1/entities/")["results"][0]
    assert int(alice["id"]) < 2**53
    wiper.delete(f"/v1/entities/user/{alice['id']}/")
    assert wiper.everything() == ["c"]


def test_app_id_keeps_a_delete_to_one_apps_person(wiper):
    wiper.delete("/v2/entities/user/alice/?app_id=kiosk")
    assert wiper.everything() == ["a", "c"]


@pytest.mark.parametrize("tail", ["user/*/", "user/%20/", "team/alice/", "user/alice/?run_id=r1"])
def test_what_names_no_one_entity_deletes_nothing(wiper, tail):
    wiper.delete(f"/v2/entities/{tail}", status=400)
    assert wiper.everything() == ["a", "b", "c"]
