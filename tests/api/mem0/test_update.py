import pytest

from tests.factories import MemoryFactory


@pytest.fixture
def path(api):
    fields = {"user_id": "alice", "metadata": {"a": 1}, "timestamp": 1743429900, "expiration_date": "2999-01-01"}
    return f"/v1/memories/{api.add('Lives in Austin', **fields)}/"


@pytest.mark.parametrize("name", ["text", "memory"])
def test_changing_the_text_keeps_the_other_fields(api, path, name):
    before, after = api.get(path), api.put(path, {name: "Lives in Boston"})
    assert after == api.get(path) == before | {"memory": "Lives in Boston", "updated_at": after["updated_at"]}
    assert after["updated_at"] > before["updated_at"]


def test_only_history_has_the_old_text(api, path):
    api.put(path, {"text": "Lives in Boston"})
    assert api.found("Austin", {"user_id": "alice"}, threshold=0.1) == []
    assert api.found("Boston", {"user_id": "alice"}, threshold=0.1) == ["Lives in Boston"]
    assert api.get(f"{path}history/")[-1]["old_memory"] == "Lives in Austin"


def test_metadata_is_replaced_and_a_null_clears_the_expiry(api, path):
    after = api.put(path, {"metadata": {"b": 2}, "expiration_date": None})
    assert (after["memory"], after["metadata"], after["expiration_date"]) == ("Lives in Austin", {"b": 2}, None)


@pytest.mark.parametrize("body", [{}, {"text": " "}, {"text": "A", "memory": "B"}, {"text": "A", "user_id": "bob"}])
def test_a_bad_update_changes_nothing(api, path, body):
    api.put(path, body, 400)
    assert api.everything() == ["Lives in Austin"]


def test_an_immutable_memory_can_be_deleted_but_not_changed(api):
    path = f"/v1/memories/{api.add('Born in 1990', user_id='alice', immutable=True)}/"
    assert api.put(path, {"text": "Born in 1991"}, 409)["code"] == "immutable"
    api.delete(path)


def test_an_imported_id_need_not_be_a_uuid(api, project):
    MemoryFactory(tenant=project, id="conv-26/D1:3")
    assert api.put("/v1/memories/conv-26%2FD1:3/", {"text": "Tea"})["id"] == "conv-26/D1:3"
    api.put("/v1/memories/unknown/", {"text": "Tea"}, 404)


def test_an_id_that_two_apps_share_needs_the_app(api, app, other_app):
    MemoryFactory(tenant=app, id="m1", memory="Web")
    MemoryFactory(tenant=other_app, id="m1", memory="Kiosk")
    assert api.put("/v1/memories/m1/", {"text": "Changed"}, 409)["code"] == "ambiguous_id"
    api.put("/v1/memories/m1/", {"text": "Changed", "app_id": "web"})
    assert api.everything() == ["Changed", "Kiosk"]
