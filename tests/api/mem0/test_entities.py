from datetime import timedelta

import pytest
import time_machine
from django.utils import timezone

from memadmin.agents import entities
from tests.api.caller import Caller, refusals
from tests.factories import MemoryFactory


@pytest.fixture(autouse=True)
def _memories(app, other_app):
    MemoryFactory(tenant=app, memory="a", agent_id="bot")
    MemoryFactory(tenant=other_app, memory="b", run_id="r1")
    MemoryFactory(tenant=app, memory="c", user_id="team/bob")


def test_entities_are_listed_with_their_totals(api):
    page = api.get("/v1/entities/")
    assert [(each["type"], each["name"], each["total_memories"]) for each in page["results"]] == [
        *[("agent", "bot", 1), ("app", "kiosk", 1), ("app", "web", 2)],
        *[("user", "alice", 2), ("user", "team/bob", 1), ("run", "r1", 1)],
    ]
    assert [page[f"total_{name}"] for name in ("users", "agents", "apps", "runs")] == [2, 1, 2, 1]
    assert api.get("/v1/entities/?page=2&page_size=4")["results"] == page["results"][4:]


@pytest.mark.parametrize("path", ["/v2/entities/agent/bot/", "/v1/entities/run/r1/", "/v2/entities/app/web/"])
def test_deleting_any_entity_but_a_user_needs_allow_wipe(api, path):
    api.delete(path, status=403)
    assert (api.everything(), refusals()) == (["a", "b", "c"], ["needs_wipe"])


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_deleting_users_one_by_one_needs_no_allow_wipe(api, project, version):
    assert Caller(project, read_only=True).delete(f"/{version}/entities/user/alice/", status=403)
    assert api.delete(f"/{version}/entities/user/alice/")["count"] == 2
    assert api.delete(f"/{version}/entities/user/team/bob/")["count"] == 1


@pytest.fixture
def users_only(other_project):
    api = Caller(other_project)
    for user_id in ("ann", "bob", "cy", "di"):
        api.add(user_id, user_id=user_id)
    return api


def reset(api):
    """Do as Mem0's clients do, and return the refusal that stops them."""
    for entity in api.get("/v1/entities/")["results"]:
        response = api.send("DELETE", f"/v2/entities/{entity['type']}/{entity['name']}/")
        if response.status_code != 200:
            return response.json()
    return None


def test_a_reset_without_allow_wipe_stops_before_it_deletes(api, wiper):
    assert (reset(api)["code"], api.everything()) == ("needs_wipe", ["a", "b", "c"])
    assert (reset(wiper), api.everything()) == (None, [])


def test_where_there_are_only_users_a_reset_stops_at_the_second(users_only):
    api = users_only
    assert ("is in the trash" in reset(api)["detail"], api.everything()) == (True, ["bob", "cy", "di"])
    with time_machine.travel(timezone.now() + 2 * entities.IN_A_ROW):
        api.delete("/v2/entities/user/bob/")
        api.delete("/v2/entities/user/cy/")


def test_a_reset_is_stopped_however_slow_the_listing_and_the_first_delete(users_only, monkeypatch):
    def slowed(function):
        def slow(*args, **kwargs):
            clock.shift(timedelta(minutes=4))
            return function(*args, **kwargs)

        return slow

    for name in ("list_entities", "delete_entity"):
        monkeypatch.setattr(entities, name, slowed(getattr(entities, name)))
    with time_machine.travel(timezone.now()) as clock:
        assert (reset(users_only)["code"], users_only.everything()) == ("needs_wipe", ["bob", "cy", "di"])


def test_where_there_is_a_run_a_reset_deletes_nothing(users_only):
    users_only.add("run", user_id="di", run_id="r1")
    assert (reset(users_only)["code"], len(users_only.everything())) == ("needs_wipe", 5)


def test_a_script_may_list_the_users_and_delete_those_it_chooses(users_only):
    users_only.get("/v1/entities/")
    for user_id in ("bob", "di", "ann", "ann"):
        users_only.delete(f"/v2/entities/user/{user_id}/")
    assert users_only.everything() == ["cy"]


@pytest.mark.parametrize("name", ["team/bob", "team%2Fbob"])
def test_a_name_may_hold_a_slash(wiper, name):
    assert wiper.delete(f"/v2/entities/user/{name}/")["count"] == 1
    assert wiper.delete(f"/v2/entities/user/{name}/")["count"] == 0
    assert wiper.everything() == ["a", "b"]


def test_v1_deletes_by_the_id_in_the_list(wiper):
    [alice] = [entity for entity in wiper.get("/v1/entities/")["results"] if entity["name"] == "alice"]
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
