import logging

import pytest

from memadmin.core.logs import TextFormatter
from tests.api.caller import Caller, refusals


def test_ping_names_the_keys_tenant(api, app_api):
    expected = {"status": "ok", "org_id": "acme", "project_id": "bot", "app_id": None, "user_email": None}
    assert api.get("/v1/ping/") == expected
    assert app_api.get("/v1/ping/") == expected | {"app_id": "web"}


@pytest.mark.parametrize("scheme", ["Token", "Bearer", "bearer"])
def test_a_key_is_sent_as_a_token_or_a_bearer(client, api, scheme):
    assert client.get("/v1/ping/", headers={"Authorization": f"{scheme} {api.key}"}).status_code == 200


@pytest.mark.parametrize(
    ("header", "code"), [("", "no_key"), ("Basic abc", "no_key"), ("Token mak_no", "bad_key"), ("Token é", "bad_key")]
)
def test_a_stranger_is_refused_and_cannot_fill_the_audit_log(client, db, header, code):
    for _ in range(3):
        response = client.get("/v1/ping/", headers={"Authorization": header})
    assert (response.status_code, response.json()["code"], response["WWW-Authenticate"]) == (401, code, "Token")
    assert response.json()["detail"] == response.json()["error"]
    assert refusals() == [code]


@pytest.mark.parametrize("path", ["/v1/ping", "//v1/ping/", "//v1/ping"])
def test_a_missing_or_extra_slash_is_answered_without_a_redirect(api, path):
    assert api.client.get("/", PATH_INFO=path).json()["status"] == "ok"


@pytest.mark.parametrize(
    ("method", "path"),
    [
        ("POST", "/v1/exports/"),
        ("POST", "/v1/exports/get/"),
        ("POST", "/v1/summary/"),
        ("GET", "/api/v1/orgs/organizations/acme/projects/bot/members/"),
        ("GET", "/v2/entities/user/alice/profile/"),
        ("GET", "/v2/profiles/settings/"),
        ("GET", "/v1/memories/user/alice/"),
    ],
)
def test_a_route_of_mem0s_that_is_not_offered_says_so(api, method, path):
    assert api.call(method, path, status=404)["code"] == "not_offered"


def test_a_wrong_method_names_the_right_ones(api):
    response = api.send("PATCH", "/v1/batch/")
    assert (response.status_code, response["Allow"]) == (405, "DELETE, PUT")
    assert "DELETE, PUT" in response.json()["error"]


@pytest.mark.parametrize("body", [b"", b"{", b"[]", b"null", b"\xff\xfe\xfd", b"[" * 100_000, b"user_id=alice"])
def test_a_body_that_is_no_json_object_is_a_400(api, body):
    assert "body" in api.post("/v3/memories/add/", body, 400)["detail"]


def test_a_body_over_the_limit_is_a_413(api):
    body = {"messages": "Tea", "user_id": "alice", "padding": "x" * 5 * 2**20}
    assert "5 MiB" in api.post("/v3/memories/add/", body, 413)["detail"]
    assert api.everything() == []


def test_the_query_and_the_body_may_not_disagree(api):
    assert "`user_id`" in api.post("/v2/memories/?user_id=bob", {"user_id": "alice"}, 400)["detail"]


def test_a_crash_is_a_json_error_and_logs_nothing_personal(api, monkeypatch, caplog):
    def crash(access, memory_id, **options):
        raise RuntimeError(memory_id)

    monkeypatch.setattr("memadmin.memories.agent_memories.get", crash)
    with caplog.at_level(logging.ERROR):
        assert api.get("/v1/memories/wombat/?source=wombat", 500)["code"] == "server_error"
    log = "\n".join(map(TextFormatter().format, caplog.records))
    assert "api:memory" in log
    assert "wombat" not in log
    assert api.key not in log


def test_a_read_only_key_changes_nothing(api, project):
    memory_id, reader = api.add("Likes tea", user_id="alice"), Caller(project, read_only=True, allow_wipe=True)
    writes = [
        ("POST", "/v3/memories/add/", {"messages": "Likes coffee", "user_id": "alice"}),
        ("PUT", f"/v1/memories/{memory_id}/", {"text": "Likes coffee"}),
        ("PUT", "/v1/batch/", {"memories": [{"memory_id": memory_id, "text": "Likes coffee"}]}),
        ("POST", "/v1/feedback/", {"memory_id": memory_id, "feedback": "NEGATIVE"}),
        ("DELETE", f"/v1/memories/{memory_id}/", None),
        ("DELETE", "/v1/batch/", {"memories": [{"memory_id": memory_id}]}),
        ("DELETE", "/v1/memories/?user_id=alice", None),
        ("DELETE", "/v2/entities/user/alice/", None),
    ]
    for write in writes:
        assert "read-only" in reader.call(*write, status=403)["detail"]
    assert reader.everything() == ["Likes tea"]
    assert len(refusals()) == len(writes)
