"""Who may call each route of the management API, and that no call reaches another org or gives a 500."""

import json
import socket

import hypothesis
import pytest
import requests
import schemathesis
from django.db import transaction
from django.test import Client
from hypothesis import strategies as st
from ninja.responses import NinjaJSONEncoder

from memadmin.api.manage.routes import api
from memadmin.privacy.access.models import export_storage
from memadmin.privacy.erasure.models import Erasure
from memadmin.tenants.roles import Role
from tests.api.caller import Manager
from tests.factories import MemoryFactory, StaffFactory, TenantFactory
from tests.privacy.requests.steps import exported, receipt_without_clean_up

ADMINS = {"admin", "operator"}
DEVELOPERS = {"developer", *ADMINS}
OFFICERS = {"privacy", *ADMINS}
AUDITORS = {"auditor", *OFFICERS}
HOME = {"tenant": "acme/bot/web"}
IN_HOME = "?tenant=acme/bot/web"
# By operation: who may, what stands for its `id`, and its body or query.
OPERATIONS = {
    "read_token": (set(Role), "", ""),
    "create_request": ({"support", *OFFICERS}, "", HOME | {"kind": "access", "user_id": "alice", "reference": "R-1"}),
    "list_requests": (OFFICERS, "", IN_HOME),
    "read_request": (OFFICERS, "request", ""),
    "update_request": (OFFICERS, "request", {"acknowledged": True}),
    "download_export": (OFFICERS, "request", ""),
    "find_people": (set(Role) - {"auditor"}, "", f"{IN_HOME}&user_id=alice"),
    "place_hold": (OFFICERS, "", HOME | {"user_id": "alice", "reference": "CASE-2"}),
    "list_holds": (OFFICERS, "", IN_HOME),
    "release_hold": (OFFICERS, "hold", ""),
    "read_audit": (AUDITORS, "", IN_HOME),
    "list_receipts": (AUDITORS, "", IN_HOME),
    "read_receipt": (AUDITORS, "receipt", ""),
    "list_tenants": (ADMINS, "", IN_HOME),
    "put_tenant": (ADMINS, "", {"name": "Shop"}),
    "read_tenant": (ADMINS, "", ""),
    "delete_tenant": (ADMINS, "", ""),
    "read_deletion": (ADMINS, "deletion", ""),
    "list_usage": (DEVELOPERS, "", IN_HOME),
    "create_key": (DEVELOPERS, "", HOME | {"agent": "new"}),
    "list_keys": (DEVELOPERS, "", IN_HOME),
    "revoke_key": (DEVELOPERS, "", ""),
    "rotate_key": (DEVELOPERS, "", ""),
    "list_staff": (ADMINS, "", IN_HOME),
    "change_role": (ADMINS, "role", {"role": "viewer"}),
    "remove_role": (ADMINS, "role", ""),
    "invite": (ADMINS, "", HOME | {"email": "new@example.com", "role": "viewer"}),
    "list_invitations": (ADMINS, "", IN_HOME),
    "withdraw_invitation": (ADMINS, "invitation", ""),
    "create_endpoint": (DEVELOPERS, "", HOME | {"url": "https://example.com/new", "event_types": ["memory_add"]}),
    "list_endpoints": (DEVELOPERS, "", IN_HOME),
    "read_endpoint": (DEVELOPERS, "webhook", ""),
    "update_endpoint": (DEVELOPERS, "webhook", {"name": "Log"}),
    "delete_endpoint": (DEVELOPERS, "webhook", ""),
    "rotate_secret": (DEVELOPERS, "webhook", ""),
    "send_test": (DEVELOPERS, "webhook", ""),
    "list_deliveries": (DEVELOPERS, "webhook", ""),
    "resend": (DEVELOPERS, "webhook", ""),
    "list_alerts": (DEVELOPERS | AUDITORS, "", IN_HOME),
}
DOCUMENT = json.loads(json.dumps(api.get_openapi_schema(), cls=NinjaJSONEncoder))
ROUTES = {
    spec["operationId"]: (method.upper(), path)
    for path, specs in DOCUMENT["paths"].items()
    for method, spec in specs.items()
}
DRAWN = [result.ok() for result in schemathesis.openapi.from_dict(DOCUMENT).get_all_operations()]


@pytest.fixture
def world(app, other_project, monkeypatch, tmp_path):
    monkeypatch.setitem(vars(export_storage()), "location", str(tmp_path))
    MemoryFactory(tenant=app)
    admin = Manager("admin", app)
    webhook = admin.post("webhooks", {"url": "https://example.com/", "event_types": ["memory_add"]})["id"]
    spare = TenantFactory(path="acme/bot/spare")
    return {
        "path": spare.path,
        "request": exported(app).pk,
        "hold": admin.post("holds", {"user_id": "held", "reference": "CASE-1", "allow_unknown": True})["results"][0][
            "id"
        ],
        "receipt": receipt_without_clean_up(app).pk,
        "deletion": Erasure.objects.create(tenant=spare, everyone=True, state="draft").pk,
        "prefix": admin.post("keys", {"agent": "bot"})["prefix"],
        "role": StaffFactory(role="support", tenant=app).memberships.get().pk,
        "invitation": admin.post("invitations", {"email": "sam@example.com", "role": "viewer"})["id"],
        "webhook": webhook,
        "delivery_id": admin.post(f"webhooks/{webhook}/test", None)["id"],
    }


def attempt(caller, name, world, *, scoped=True):
    (method, path), (_, thing, sent) = ROUTES[name], OPERATIONS[name]
    query, body = (sent, None) if isinstance(sent, str) else ("", sent)
    with transaction.atomic():
        response = caller.send(method, path.format(id=world.get(thing), **world) + (query if scoped else ""), body)
        transaction.set_rollback(True)
    return response


def test_the_table_knows_every_route():
    assert OPERATIONS.keys() == ROUTES.keys()


@pytest.mark.parametrize("role", Role.values)
def test_each_route_admits_only_those_in_the_table(world, app, role):
    caller = Manager(role, None if role == "operator" else app.org)
    expected = {name: 200 if role in who else 403 for name, (who, _, _) in OPERATIONS.items()}
    assert {name: attempt(caller, name, world).status_code for name in OPERATIONS} == expected


@pytest.mark.parametrize("home", ["rival", "acme/bot/web-2"])
def test_another_tenants_things_answer_as_missing_ones(world, home):
    rival = Manager("admin", TenantFactory(path=home))
    assert {attempt(rival, name, world).status_code for name in OPERATIONS.keys() - {"read_token"}} == {404}
    for name in (name for name, (_, _, sent) in OPERATIONS.items() if sent == IN_HOME):
        answer = attempt(rival, name, world, scoped=False).json()
        assert {row.get("tenant") or row["path"] for row in answer.get("results", answer.get("events"))} <= {
            home,
            "rival/bot",
        }, name


def test_only_the_reference_is_open_and_errors_have_the_agents_shape(admin):
    assert Client().get("/manage/v1/openapi.json").json()["paths"].keys() == DOCUMENT["paths"].keys()
    assert "/manage/v1/openapi.json" in Client().get("/manage/v1/docs").text
    assert admin.get("nothing", 404)["code"] == "not_offered"
    assert admin.put("keys", {}, 405)["code"] == "method_not_allowed"
    assert (
        admin.get("keys?teant=acme", 400)["code"]
        == admin.delete("holds/1?force=1", status=400)["code"]
        == "unknown_option"
    )


@pytest.mark.sweep
def test_no_drawn_request_gives_a_500(world, admin, monkeypatch):
    def refuse(*args, **kwargs):
        raise socket.gaierror

    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    for operation in DRAWN:
        real = world | {"id": world.get(OPERATIONS[operation.definition.raw["operationId"]][1])}

        @hypothesis.settings(max_examples=15, suppress_health_check=list(hypothesis.HealthCheck))
        @hypothesis.given(
            st.one_of([operation.as_strategy(generation_mode=mode) for mode in schemathesis.GenerationMode]),
            st.just(real),
            st.booleans(),
        )
        def send(case, real, keeps_path):
            if not keeps_path:
                case.path_parameters = {name: str(real[name]) for name in case.path_parameters or {}}
            for part in (case.query, case.body):
                if isinstance(part, dict) and "tenant" in part and not keeps_path:
                    part |= HOME
            drawn = requests.Request(**case.as_transport_kwargs(base_url="http://testserver")).prepare()
            body = drawn.body.encode() if isinstance(drawn.body, str) else drawn.body
            with transaction.atomic():
                assert admin.send(drawn.method, drawn.path_url, body).status_code != 500
                transaction.set_rollback(True)

        send()
