import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from memadmin.core import outbound
from tests.api.caller import Caller, refusals
from tests.fakes import ALWAYS
from tests.remote import outcomes

ALICE = {"user_id": "alice"}
FAULTS = {
    "backend_key": (502, lambda fake: fake.fail(401, times=ALWAYS)),
    "backend_quota": (503, lambda fake: fake.fail(429, retry_after=60, times=ALWAYS)),
    "backend_down": (502, lambda fake: fake.fail(500, times=ALWAYS)),
    "backend_garbled": (502, lambda fake: fake.fail(200, body=b"<html>", times=ALWAYS)),
    "backend_timeout": (504, lambda fake: fake.delay(30, times=ALWAYS)),
}


@pytest.mark.parametrize("code", FAULTS)
def test_every_route_tells_what_is_wrong_with_mem0(api, mem0, settings, code):
    path, (status, strike) = f"/v1/memories/{mem0.seed('Likes tea')['id']}/", FAULTS[code]
    if code == "backend_timeout":
        settings.OUTBOUND_SECONDS = 0.03
    strike(mem0)
    for call in [
        ("POST", "/v3/memories/add/", {"messages": "Sings", "infer": False, **ALICE}),
        ("POST", "/v3/memories/search/", {"query": "tea", "filters": ALICE}),
        ("POST", "/v3/memories/", {"filters": ALICE}),
        ("GET", path),
        ("GET", f"{path}history/"),
        ("GET", "/v1/entities/"),
        ("PUT", path, {"text": "Likes jam"}),
        ("DELETE", path),
        ("DELETE", "/v1/memories/?user_id=alice"),
    ]:
        response = api.send(*call)
        assert (response.status_code, response.json()["code"]) == (status, code), call
        assert response.headers.get("Retry-After") == ("60" if code == "backend_quota" else None)
        assert mem0.key not in response.text
    assert refusals() == []


def test_an_add_that_may_have_been_stored_is_not_sent_again(api, mem0):
    mem0.fail(503, method="POST", path=mem0.ADDING, done=True)
    api.post("/v3/memories/add/", {"messages": "Likes tea", **ALICE})
    assert len(mem0.sent("POST", mem0.ADDING)) == 1
    assert outcomes("memory.added") == ["intended", "done"]


def test_a_slow_backend_turns_its_own_callers_away_and_no_one_elses(
    api, project, other_project, platform, mem0_server, connect, monkeypatch
):
    monkeypatch.setattr(outbound, "QUEUE_SECONDS", 0.01)
    monkeypatch.setattr(outbound, "QUEUED_FOR_ONE", 0)
    service = connect(project, platform).client().service
    connect(other_project, mem0_server)
    mem0_server.seed("Likes tea")
    arrived, go_on = threading.Semaphore(0), threading.Event()
    platform.before(lambda: (arrived.release(), go_on.wait(30)), times=ALWAYS)
    with ThreadPoolExecutor(outbound.CALLS_TO_ONE) as callers:
        try:
            for _ in range(outbound.CALLS_TO_ONE):
                callers.submit(service.call, "GET", "/v1/ping/")
                assert arrived.acquire(timeout=30)
            assert api.post("/v3/memories/", {"filters": ALICE}, status=503)["code"] == "backend_busy"
            assert Caller(other_project).listed(ALICE) == ["Likes tea"]
        finally:
            go_on.set()
