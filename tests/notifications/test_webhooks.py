"""What is sent to a webhook, when, and what never is."""

import threading
from datetime import timedelta
from unittest.mock import Mock

import pytest
import time_machine
from django.db import transaction
from django.utils import timezone
from standardwebhooks import WebhookVerificationError

from memadmin.agents.keys.api_keys import revoke_key
from memadmin.agents.profiles.profile_edits import save_profile
from memadmin.core import outbox
from memadmin.core.access import COMMAND
from memadmin.core.errors import Invalid
from memadmin.core.models import OutboxMessage
from memadmin.insights.review import scans
from memadmin.insights.review.models import ReviewItem
from memadmin.memories.write import trash
from memadmin.notifications.webhooks import endpoints, events, sending
from memadmin.notifications.webhooks.dispatcher import WebhookDispatcher
from memadmin.notifications.webhooks.models import Delivery, Endpoint
from memadmin.people.models import Person
from memadmin.privacy.erasure import jobs
from memadmin.privacy.requests import intake
from memadmin.tenants import tree
from tests.api.caller import Caller, Manager
from tests.api.conftest import any_backend  # noqa: F401
from tests.factories import MemoryFactory
from tests.fakes.receiver import FakeReceiver
from tests.fakes.service import ALWAYS
from tests.live import wait_for
from tests.memories.helpers import as_role
from tests.pages import filled, url
from tests.privacy.conftest import stored
from tests.site.tenant_admin.steps import delete
from tests.worker import run_queued, send_webhooks

MEM0_ROUTE = "/api/v1/webhooks/projects/bot/"


def later(**time):
    return time_machine.travel(timezone.now() + timedelta(**time))


@pytest.mark.usefixtures("any_backend")
def test_memory_events_have_mem0s_payload_and_are_signed(app, subscribe, receiver):
    endpoint, api = subscribe(app.org), Caller(app)
    assert not receiver.requests
    memory_id = api.add("Trinkt Tee 🍵", user_id="alice", infer=False)
    send_webhooks()
    api.put(f"/v1/memories/{memory_id}/", {"text": "Likes jam", "categories": ["food"]})
    send_webhooks()
    api.delete(f"/v1/memories/{memory_id}/")
    send_webhooks()
    sent = receiver.verified(endpoint.secret)
    assert [event["event_details"] for event in sent] == [
        {"id": memory_id, "data": {"memory": "Trinkt Tee 🍵"}, "event": "ADD"},
        {"id": memory_id, "data": {"memory": "Likes jam"}, "event": "UPDATE"},
        {"event": "CATEGORIZE", "memory_id": memory_id, "categories": ["food"]},
        {"id": memory_id, "data": {"memory": "Likes jam"}, "event": "DELETE"},
    ]
    assert (sent[0]["data"]["user_id"], sent[0]["data"]["tenant"]) == ("alice", "acme/bot/web")
    assert endpoint.secret not in stored()


def test_an_endpoint_gets_only_its_own_tenants_events_and_only_those_it_chose(
    app, other_app, other_project, subscribe, receiver
):
    homes = {"web": app, "kiosk": other_app, "project": app.project, "rival": other_project}
    for name, home in homes.items():
        subscribe(home, "memory_add", path=f"/{name}")
    for home in homes.values():
        trash.delete_memory(COMMAND, MemoryFactory(tenant=home, memory=home.path).handle)
    send_webhooks()
    got = {
        name: sorted(sent.body["event_details"]["data"]["memory"] for sent in receiver.sent(path=name))
        for name in homes
    }
    assert got == {name: [home.path] for name, home in homes.items()} | {
        "project": ["acme/bot", other_app.path, app.path]
    }


def test_an_event_is_stored_with_its_change_and_costs_nothing_without_an_endpoint(app, subscribe, receiver):
    Caller(app).add("Before", user_id="alice")
    assert not OutboxMessage.objects.filter(consumer="webhooks").exists()
    subscribe(app)
    with transaction.atomic():
        MemoryFactory(tenant=app)
        transaction.set_rollback(True)
    send_webhooks()
    assert not receiver.requests


def test_nothing_goes_out_of_someone_whose_erasure_was_ordered(app, subscribe, receiver):
    subscribe(app)
    kept, deleted = (MemoryFactory(tenant=app, memory=f"Keeps a quokka or {n}") for n in range(2))
    trash.delete_memory(COMMAND, deleted.handle)
    outbox.deliver_due(events.CONSUMER)
    assert "quokka" not in repr(list(Delivery.objects.values()))
    assert kept.handle in Delivery.objects.earliest("pk").ref
    jobs.erase_people(COMMAND, app, [Person.objects.get()])
    send_webhooks()
    [sent] = receiver.requests
    assert (sent.body["event_details"]["data"], "alice" in receiver.everything()) == ({"memory": None}, False)


def test_a_resend_has_the_text_as_it_is_after_a_redaction(app, subscribe, receiver, sign_in):
    endpoint, admin = subscribe(app, "memory_add", "review_opened"), sign_in()
    MemoryFactory(tenant=app, memory="Pays with 4111 1111 1111 1111")
    scans.follow_changes()
    send_webhooks()
    added, opened = receiver.requests
    assert (opened.body["data"]["kind"], "4111" in opened.content.decode()) == ("sensitive", False)
    admin.post(url("decide", ReviewItem.objects.get().pk), {"decision": "redact"})
    admin.post(url("webhook", endpoint.pk), {"resend": Delivery.objects.earliest("pk").pk})
    send_webhooks()
    again = receiver.requests[-1]
    assert (again.headers["webhook-id"], again.body["event_details"]["data"]) == (
        added.headers["webhook-id"],
        {"memory": "Pays with [redacted]"},
    )


def test_a_webhook_is_no_way_round_the_mask(app, subscribe, receiver):
    tree.configure(COMMAND, app, {"masking": "on"})
    developer = as_role("developer", app)
    subscribe(app, path="/own", access=developer)
    subscribe(app, path="/admins")
    endpoints.update_endpoint(developer, subscribe(app, path="/old").pk, {"url": f"{receiver.url}/taken"})
    edited = subscribe(app, path="/edited", access=developer)
    endpoints.update_endpoint(COMMAND, edited.pk, {"event_types": ["memory_add"]})
    MemoryFactory(tenant=app, memory="Keeps a quokka")
    send_webhooks()
    assert {sent.path: "quokka" in sent.content.decode() for sent in receiver.requests} == {
        "/own": False,
        "/admins": True,
        "/taken": False,
        "/edited": False,
    }


def test_a_completed_request_is_told_without_its_person(transactional_db, app, subscribe, receiver):
    MemoryFactory(tenant=app)
    subscribe(app.org, "request_completed")
    body = {"kind": "erasure", "user_id": "alice", "reference": "DSR-7", "identity_verified": True}
    raised = (officer := Manager("privacy", app)).post("requests", body)
    run_queued()
    send_webhooks()
    [data] = (sent.body["data"] for sent in receiver.requests)
    assert data.items() >= {"id": raised["id"], "reference": "DSR-7", "state": "done", "kind": "erasure"}.items()
    assert officer.get(f"receipts/{data['receipt_id']}")["verified"]
    assert "alice" not in receiver.everything()


def test_a_failing_receiver_is_tried_for_a_day_then_paused_and_its_events_wait(app, subscribe, receiver):
    endpoint = subscribe(app)
    receiver.fail(times=ALWAYS)
    MemoryFactory(tenant=app)
    send_webhooks()
    while due_at := Delivery.objects.get().due_at:
        with time_machine.travel(due_at):
            send_webhooks()
    delivery = Delivery.objects.get()
    assert (delivery.state, len({sent.headers["webhook-id"] for sent in receiver.requests})) == ("failed", 1)
    assert timedelta(days=1) < delivery.attempted_at - delivery.at < timedelta(hours=25)
    assert Endpoint.objects.get().state == "paused"

    receiver.mend()
    receiver.requests.clear()
    MemoryFactory(tenant=app)
    endpoints.send_test(COMMAND, endpoint.pk)
    send_webhooks()
    endpoints.update_endpoint(COMMAND, endpoint.pk, {"is_active": True})
    send_webhooks()
    assert (receiver.types(), Endpoint.objects.get().state) == (["test", "memory_add"], "active")


def test_one_success_ends_a_run_of_failures_and_a_410_pauses_at_once(app, subscribe, receiver):
    subscribe(app)
    receiver.fail()
    MemoryFactory(tenant=app)
    send_webhooks()
    assert Endpoint.objects.get().state == "failing"
    with later(seconds=6):
        send_webhooks()
        assert Endpoint.objects.get().state == "active"
        receiver.fail(410)
        MemoryFactory(tenant=app)
        send_webhooks()
    assert Endpoint.objects.get().state == "paused"


def test_a_private_address_and_a_redirect_get_nothing(app, subscribe, receiver, settings):
    subscribe(app)
    receiver.fail(307, headers={"Location": f"{receiver.url}/elsewhere"})
    MemoryFactory(tenant=app)
    send_webhooks()
    settings.PRIVATE_HOSTS = []
    with later(seconds=6):
        send_webhooks()
    assert (len(receiver.requests), "private or loopback" in Delivery.objects.get().fault) == (1, True)


def test_a_receiver_that_hangs_delays_no_other(transactional_db, app, subscribe, receiver):
    released = threading.Event()
    with FakeReceiver() as slow:
        slow.before(lambda: released.wait(30), times=ALWAYS)
        for number in range(9):
            endpoints.create_endpoint(COMMAND, app, url=f"{slow.url}/{number}", name="", event_types=["memory_add"])
        subscribe(app)
        Caller(app).add("Likes tea", user_id="alice")
        outbox.deliver_due(events.CONSUMER)
        (dispatcher := WebhookDispatcher()).dispatch()
        wait_for(lambda: receiver.requests and len(slow.requests) == 9, "every first attempt")
        assert not Delivery.objects.filter(endpoint__host__contains=slow.port).exclude(attempts=0).exists()
        released.set()
        for turn in dispatcher.running:
            turn.result()
        dispatcher.stop()


def test_both_secrets_sign_for_a_day_after_a_rotation(app, subscribe, receiver):
    endpoint, developer = subscribe(app), Manager("developer", app)
    new = developer.post(f"webhooks/{endpoint.pk}/rotate", None)["secret"]
    assert developer.post(f"webhooks/{endpoint.pk}/rotate", None)["secret"] is None
    MemoryFactory(tenant=app)
    send_webhooks()
    assert receiver.verified(new) == receiver.verified(endpoint.secret) != []
    receiver.requests.clear()
    with later(days=1):
        MemoryFactory(tenant=app)
        send_webhooks()
        assert receiver.verified(new)
        with pytest.raises(WebhookVerificationError):
            receiver.verified(endpoint.secret)


def test_a_suspension_holds_deliveries_back_and_a_deletion_ends_them(transactional_db, app, subscribe, receiver):
    subscribe(app, "memory_add", path="/own")
    subscribe(app.org, "memory_add", path="/org")
    MemoryFactory(tenant=app)
    tree.suspend(COMMAND, app)
    send_webhooks()
    assert not receiver.requests
    tree.suspend(COMMAND, app, suspended=False)
    with later(minutes=2):
        send_webhooks()
    assert len(receiver.requests) == 2
    MemoryFactory(tenant=app)
    outbox.deliver_due(events.CONSUMER)
    delete(app)
    MemoryFactory(tenant=tree.add_tenant(COMMAND, "acme/bot/web"), memory="The next partner's")
    send_webhooks()
    assert [(sent.path, sent.body["event_details"]["data"]["memory"]) for sent in receiver.requests[2:]] == [
        ("/org", "The next partner's")
    ]


@pytest.mark.parametrize("ending", ["revoked", "forbidden"])
def test_an_agents_webhook_needs_its_profile_and_stops_with_its_last_key(app, receiver, ending):
    body = {"url": receiver.url, "name": "Log", "event_types": ["memory:add"]}
    assert "`allow_webhooks`" in Caller(app).post(MEM0_ROUTE, body, 403)["detail"]
    api, other = Caller(app, "logger", allow_webhooks=True), Caller(app, "other", allow_webhooks=True)
    api.post(MEM0_ROUTE, body | {"event_types": ["request_completed"]}, 400)
    made = api.post(MEM0_ROUTE, body, 201)
    assert other.get(MEM0_ROUTE) == []
    other.delete(f"/api/v1/webhooks/{made['webhook_id']}/", status=404)
    MemoryFactory(tenant=app)
    send_webhooks()
    MemoryFactory(tenant=app)
    outbox.deliver_due(events.CONSUMER)
    revoke_key(COMMAND, api.key) if ending == "revoked" else save_profile(
        COMMAND, app, "logger", {"allow_webhooks": False}
    )
    MemoryFactory(tenant=app)
    send_webhooks()
    assert len(receiver.verified(made["secret"])) == 1


@pytest.mark.parametrize(
    "fields",
    [
        {"url": "ftp://example.com"},
        {"url": "https://a:b@example.com"},
        {"url": ""},
        {"event_types": []},
        {"event_types": ["memory_added"]},
        {"format": "slack"},
    ],
)
def test_a_bad_endpoint_is_refused(app, fields):
    with pytest.raises(Invalid):
        endpoints.create_endpoint(
            COMMAND, app, **{"url": "https://example.com", "name": "", "event_types": ["memory_add"]} | fields
        )


def test_a_developer_makes_tests_rotates_and_deletes_one_on_its_pages(sign_in, app, receiver):
    developer = sign_in("developer", app)
    form = filled(developer.get(url("new_webhook")), "url") | {
        "url": f"{receiver.url}/t0ken?x=1",
        "event_types": "memory_add",
    }
    made = developer.post(url("new_webhook"), form).context
    pk = made["endpoint"].pk
    assert made["secret"] not in developer.post(url("new_webhook"), form).text
    developer.post(url("webhook", pk), {"act": "test"})
    send_webhooks()
    assert (receiver.verified(made["secret"])[0]["type"], receiver.requests[0].query) == ("test", {"x": "1"})
    pages = "".join(developer.get(url(name, pk)).text for name in ("webhook", "webhook_settings"))
    assert ("Delivered" in pages, "t0ken" in pages + stored()) == (True, False)
    assert developer.post(url("rotate_secret", pk)).context["secret"] != made["secret"]
    developer.post(url("webhook_settings", pk), {"act": "delete"})
    sending.prune_deliveries()
    assert (Endpoint.objects.get().encrypted_url, Delivery.objects.count()) == ("", 0)


def test_a_developers_webhook_gets_no_reference_that_may_name_someone(app, subscribe, receiver):
    subscribe(app, "request_completed", access=as_role("developer", app))
    body = {"kind": "access", "user_id": "alice", "reference": "for alice@example.com"}
    intake.deny_request(COMMAND, Manager("privacy", app).post("requests", body)["id"], reason="unverified")
    send_webhooks()
    assert [sent.body["data"]["reference"] for sent in receiver.requests] == [None]


def test_a_delivery_that_cannot_be_built_blocks_no_other(app, subscribe, receiver, monkeypatch):
    subscribe(app)
    MemoryFactory.create_batch(2, tenant=app)
    monkeypatch.setattr(sending.payloads, "build_body", Mock(side_effect=[ValueError, b"{}"]))
    send_webhooks()
    assert sorted(Delivery.objects.values_list("state", flat=True)) == ["delivered", "skipped"]
