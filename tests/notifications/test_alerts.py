"""Each alert is raised once, reaches those who can act on it, links to its remedy, and clears by itself."""

from datetime import timedelta

import pytest
import time_machine
from django.utils import timezone

from benchmarks import alerts as made_up
from memadmin.agents.extraction.models import Extractor
from memadmin.agents.keys import api_keys
from memadmin.agents.models import Agent, Key, Traffic
from memadmin.agents.usage import activity
from memadmin.audit import verification
from memadmin.core.access import COMMAND
from memadmin.notifications.alerts import evaluation, mails, remedies
from memadmin.notifications.alerts.models import Alert
from memadmin.notifications.webhooks import endpoints
from memadmin.privacy.requests import intake
from memadmin.privacy.requests.models import get_utc_today
from memadmin.tenants import tree
from memadmin.tenants.roles import Role
from memadmin.tenants.tokens import service_tokens
from memadmin.trail.models import Event
from tests.api.caller import Caller, Manager
from tests.factories import MemoryFactory, StaffFactory
from tests.fakes.service import ALWAYS
from tests.memories.helpers import add_many, texts
from tests.pages import filled, url
from tests.worker import run_queued, send_webhooks


def evaluate():
    activity.flush()
    evaluation.evaluate_alerts()
    return sorted(Alert.objects.filter(cleared_at=None).values_list("kind", flat=True))


@pytest.fixture
def clock():
    with time_machine.travel(timezone.now()) as clock:
        yield clock


@pytest.fixture
def check(clock, sign_in):
    """`check(kind, mend)` requires one alert, whose link opens, and which clears within half an hour of `mend`."""

    def check(kind, mend):
        assert evaluate() == evaluate() == [kind]
        assert sign_in().get(remedies.get_remedy(Alert.objects.get()).path).status_code == 200
        clock.shift(timedelta(minutes=15))
        mend()
        evaluate()
        clock.shift(evaluation.CALM)
        assert (evaluate(), Alert.objects.count()) == ([], 1)

    return check


def test_failing_calls(app, check):
    api = Caller(app)
    for _ in range(12):
        api.post("/v3/memories/add/", {}, 400)
    check("failing_calls", lambda: [api.get("/v1/ping/") for _ in range(100)])


def test_a_bot_whose_every_recall_is_empty(app, check):
    api = Caller(app)
    MemoryFactory(tenant=app, memory="Likes tea")
    for _ in range(20):
        api.found("tea", {"user_id": "Alice"})
    check("empty_recalls", lambda: [api.found("tea", {"user_id": "alice"}) for _ in range(60)])


def test_silence_from_an_agent_that_was_busy(app, check):
    api, last = Caller(app), timezone.now() - timedelta(minutes=40)
    spans = (Traffic.get_start(last) - number * Traffic.SPAN for number in range(36))
    Traffic.objects.bulk_create(Traffic(agent=Agent.objects.get(), start=start, calls=10) for start in spans)
    Key.objects.update(last_used_at=last)
    check("silence", lambda: api.get("/v1/ping/"))


def test_a_burst_of_junk_leads_to_the_undo_of_that_agent_and_time(app, check, sign_in, clock):
    api, support = Caller(app), sign_in("admin", app)
    api.add("Likes tea", user_id="alice")
    clock.shift(timedelta(minutes=10))
    for number in range(10):
        api.add("[object Object]", user_id=f"user{number}")
    check("junk", lambda: None)
    clock.shift(timedelta(seconds=5))
    api.add("Likes jam", user_id="alice")
    support.cookies["zone"] = "Asia/Tokyo"
    link = remedies.get_remedy(Alert.objects.get()).path
    draft = support.post(link, filled(support.get(link), "who"))["Location"]
    run_queued()
    support.post(draft, {})
    run_queued()
    assert texts() == ["Likes tea", "Likes jam"]


def test_a_burst_of_deletes_but_not_one_person_who_asks_to_be_forgotten(app, check):
    api = Caller(app)
    add_many(app, 60, user_id="leaving")
    api.delete("/v1/memories/?user_id=leaving")
    assert evaluate() == []
    api.delete("/v1/batch/", {"memories": [memory.id for memory in add_many(app, 60)]})
    check("deletes", lambda: None)


@pytest.mark.parametrize("quota", ["call_quota", "memory_quota"])
def test_a_quota_nearly_spent(app, check, quota):
    tree.configure(COMMAND, app.org, {quota: 10})
    api = Caller(app)
    for number in range(9):
        assert evaluate() == []
        api.add(f"Fact {number}", user_id="alice")
    check("quota", lambda: tree.configure(COMMAND, app.org, {quota: 100}))


def test_a_key_about_to_expire(app, check):
    api_keys.issue_key(COMMAND, app, agent="later", days=30)
    key = api_keys.issue_key(COMMAND, app, agent="bot", days=3)
    check("key_expiring", lambda: api_keys.revoke_key(COMMAND, key))


def test_a_token_about_to_expire(app, check):
    token = service_tokens.issue_token(COMMAND, "siem", role=Role.OPERATOR, tenant=None, days=3)
    check("token_expiring", lambda: service_tokens.revoke_token(COMMAND, token))


def test_a_failing_backend(project, platform, connect, check):
    connect(project, platform)
    api = Caller(project)
    platform.fail(times=ALWAYS)
    for _ in range(3):
        api.post("/v3/memories/search/", {"query": "tea", "user_id": "alice"}, 502)
    check("backend", platform.mend)


def test_a_failing_extractor(project, check):
    Extractor.objects.create(project=project, url="https://example.com", fault="The extractor cannot be reached.")
    check("extractor", lambda: Extractor.objects.update(fault=""))


@pytest.mark.parametrize(("law", "days"), [("gdpr", 25), ("ccpa", 12)])
def test_a_request_nearly_due(app, check, law, days):
    intake.raise_request(COMMAND, app, "bob", kind="access", law=law, received_on=get_utc_today())
    request = intake.raise_request(
        COMMAND, app, "alice", kind="access", law=law, received_on=get_utc_today() - timedelta(days)
    )
    mends = {"gdpr": intake.extend_deadline, "ccpa": intake.acknowledge_receipt}
    check("request_due", lambda: mends[law](COMMAND, request.pk))
    assert "alice" not in Alert.objects.get().summary


def test_a_broken_chain(app, check):
    events = Event.objects.filter(chain=app.chain)

    def set_actor(actor):
        events.update(actor=actor)
        verification.restart_verification(COMMAND)

    set_actor("system")
    check("chain_broken", lambda: set_actor("command"))


def test_a_paused_webhook(app, subscribe, receiver, check):
    endpoint = subscribe(app, "memory_add")
    receiver.fail(410)
    MemoryFactory(tenant=app)
    send_webhooks()
    check("webhook_paused", lambda: endpoints.update_endpoint(COMMAND, endpoint.pk, {"is_active": True}))


def test_a_suspended_tenants_refusals_are_no_alert(app):
    api = Caller(app)
    tree.suspend(COMMAND, app)
    for _ in range(12):
        api.get("/v1/ping/", 403)
    assert evaluate() == []


def test_it_goes_once_by_mail_webhook_and_slack_to_those_who_can_act(
    app, other_project, subscribe, receiver, settings, mailoutbox
):
    settings.SENDS_MAIL = True
    staff = {role: StaffFactory(role=role, tenant=app) for role in ("admin", "developer", "support", "privacy")}
    StaffFactory(), StaffFactory(role="admin", tenant=other_project)
    subscribe(app, path="/json")
    subscribe(app.org, "alert_raised", "alert_cleared", path="/slack", format="slack")
    subscribe(other_project, path="/rival")
    key = api_keys.issue_key(COMMAND, app, agent="<!channel> & co", days=3)
    for mend in (lambda: None, lambda: None, lambda: api_keys.revoke_key(COMMAND, key)):
        mend()
        evaluate()
        mails.send_due_mails()
        send_webhooks()
    assert [mail.to for mail in mailoutbox] == [[staff["admin"].email], [staff["developer"].email]]
    assert "/rotate/" in mailoutbox[0].body
    assert (receiver.types("/json"), receiver.sent(path="/rival")) == (["alert_raised", "alert_cleared"], [])
    raised, cleared = (sent.body["text"] for sent in receiver.sent(path="/slack"))
    assert ("&lt;!channel&gt; &amp; co" in raised, "/rotate/" in raised, "Cleared" in cleared) == (True, True, True)


@pytest.mark.parametrize(
    ("role", "kinds"),
    [
        ("developer", ["key_expiring"]),
        ("privacy", ["request_due"]),
        ("auditor", []),
        ("admin", ["key_expiring", "request_due"]),
    ],
)
def test_each_role_sees_the_alerts_that_it_can_act_on(sign_in, app, other_project, role, kinds):
    for home in (app, other_project):
        api_keys.issue_key(COMMAND, home, agent="bot", days=3)
        intake.raise_request(
            COMMAND, home, "alice", kind="access", law="gdpr", received_on=get_utc_today() - timedelta(28)
        )
    evaluate()
    client = sign_in(role, app.org)
    rows = client.get(url("alerts")).context["rows"]
    assert (
        sorted(alert.kind for alert, _ in rows)
        == sorted(row["kind"] for row in Manager(role, app.org).get("alerts")["results"])
        == kinds
    )
    assert all(client.get(remedy.path).status_code == 200 for _, remedy in rows)


@pytest.mark.parametrize("incident", made_up.INCIDENTS)
def test_an_incident_in_steady_traffic_raises_one_alert_and_nothing_else_does(incident):
    assert [kind for kind, _ in made_up.simulate(made_up.PROFILES["steady"], days=2, seed=1, incident=incident)] == [
        incident
    ]


@pytest.mark.parametrize(("name", "days_to_learn"), [("busy", 0), ("office hours", 7)])
def test_usual_traffic_raises_no_alert(name, days_to_learn):
    days = 14 if days_to_learn else 1
    alerts = made_up.simulate(made_up.PROFILES[name], days=days, seed=0)
    assert [kind for kind, at in alerts if at >= made_up.START + timedelta(days=days_to_learn)] == []
