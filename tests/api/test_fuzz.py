"""Sends requests that schemathesis draws from the OpenAPI document, valid and not, to every route in it."""

import json
import socket

import hypothesis
import pytest
import requests
import schemathesis
from hypothesis import strategies as st
from ninja.responses import NinjaJSONEncoder

from memadmin.api.urls import api
from tests.api.caller import Caller

pytestmark = [pytest.mark.sweep, pytest.mark.sql]

EXAMPLES = 12
SCHEMA = schemathesis.openapi.from_dict(json.loads(json.dumps(api.get_openapi_schema(), cls=NinjaJSONEncoder)))
OPERATIONS = [result.ok() for result in SCHEMA.get_all_operations()]


@pytest.fixture(autouse=True)
def _offline(monkeypatch):
    """A drawn value may become a project's endpoint, which nothing must then call."""

    def refuse(*args, **kwargs):
        raise socket.gaierror

    monkeypatch.setattr(socket, "getaddrinfo", refuse)


def with_real_ids(value, ids):
    """A drawn id is nearly always a 403 or a 404, which would keep most requests from the code behind those checks."""
    if isinstance(value, dict):
        return {name: ids[name] if name in ids else with_real_ids(item, ids) for name, item in value.items()}
    return [with_real_ids(item, ids) for item in value] if isinstance(value, list) else value


@pytest.mark.parametrize("operation", OPERATIONS, ids=lambda operation: operation.label)
def test_no_request_gives_a_500(project, operation):
    caller = Caller(project, user_id="alice", auto_save=True, allow_wipe=True, capture_patterns="*,*.*")
    ids = {"org_id": "acme", "project_id": "bot", "org": "acme", "project": "bot", "entity_type": "user"}
    ids["memory_id"] = caller.add("Likes tea")
    cases = st.one_of([operation.as_strategy(generation_mode=mode) for mode in schemathesis.GenerationMode])

    @hypothesis.settings(max_examples=EXAMPLES, suppress_health_check=list(hypothesis.HealthCheck))
    @hypothesis.given(cases)
    def send(case):
        case.path_parameters, case.query, case.body = with_real_ids([case.path_parameters, case.query, case.body], ids)
        drawn = requests.Request(**case.as_transport_kwargs(base_url="http://testserver")).prepare()
        body = drawn.body.encode() if isinstance(drawn.body, str) else drawn.body
        assert caller.send(drawn.method, drawn.path_url, body).status_code != 500

    send()
