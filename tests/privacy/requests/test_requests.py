from datetime import date, timedelta

import pytest

from memadmin.core.access import COMMAND
from memadmin.core.errors import Conflict
from memadmin.people import aliases
from memadmin.people.directory import get_subject_digest
from memadmin.privacy.requests import plans
from memadmin.privacy.requests.models import PrivacyRequest, calculate_due_date, get_utc_today
from memadmin.trail.models import Event
from tests.factories import MemoryFactory
from tests.pages import person_url, url
from tests.privacy.requests.steps import act, fresh, planned, raised, started

FORM = {"kind": "access", "law": "ccpa", "received_on": "2024-03-01"}


@pytest.mark.parametrize(
    ("law", "received", "due", "extended"),
    [
        ("gdpr", "2024-01-31", "2024-02-29", "2024-04-30"),
        ("gdpr", "2024-12-15", "2025-01-15", "2025-03-15"),
        ("ccpa", "2024-03-01", "2024-04-15", "2024-05-30"),
    ],
)
def test_each_law_sets_its_due_dates(law, received, due, extended):
    dates = [str(calculate_due_date(law, date.fromisoformat(received), extended=more)) for more in (False, True)]
    assert dates == [due, extended]


def test_support_raises_a_request_from_a_persons_page_and_an_officer_owns_it(support, officer, alice, app):
    address = url("new_request", person=get_subject_digest(alice), back=person_url(alice))
    assert url("new_request", person=get_subject_digest(alice)) in support.get(person_url(alice)).text

    page = support.post(address, FORM, follow=True)

    request = PrivacyRequest.objects.get()
    assert (request.tenant, request.owner, request.people) == (app, officer.staff, [get_subject_digest(alice)])
    assert f"Open privacy request {request.reference}" in page.text
    assert support.get(url("request", request.pk)).status_code == 403


@pytest.mark.parametrize(
    ("change", "field"),
    [
        ({"received_on": "2999-01-01"}, "received_on"),
        ({"user_id": "*"}, "user_id"),
        ({"kind": "correction"}, "note"),
        ({"tenant": "rival/bot"}, "tenant"),
    ],
)
def test_a_bad_request_names_its_field(officer, other_project, change, field):
    page = officer.post(url("new_request"), FORM | {"tenant": "acme", "user_id": "alice"} | change)
    assert list(page.context["form"].errors) == [field]
    assert not PrivacyRequest.objects.exists()


def test_the_lists_tell_due_from_overdue(officer, app):
    late, soon, later = (
        raised(app, law="ccpa", received_on=get_utc_today() - timedelta(days)) for days in (46, 45, 37)
    )
    act(officer, denied := raised(app), "deny", reason="duplicate")

    shown = {name: officer.get(url("requests", show=name)).context["rows"] for name in ("", "soon", "overdue", "ended")}

    assert shown == {"": [late, soon, later], "soon": [soon], "overdue": [late], "ended": [denied]}
    assert Event.objects.latest("pk").people == denied.people


def test_a_request_is_extended_once_and_only_in_time(officer, app):
    request, late = raised(app, law="ccpa"), raised(app, received_on=get_utc_today() - timedelta(40))
    assert act(officer, request, "extend") is None
    assert fresh(request).due_on == get_utc_today() + timedelta(90)
    assert all("extended once" in act(officer, each, "extend") for each in (request, late))


@pytest.mark.parametrize("name", ["run", "approve", "close", "export"])
def test_nothing_runs_before_identity_is_verified(officer, app, alice, name):
    assert "must be verified" in act(officer, raised(app), name, confirm="alice")


def test_a_denial_needs_a_reason_and_is_final(officer, app):
    request = raised(app)
    assert "Choose the reason" in act(officer, request, "deny")
    assert act(officer, request, "deny", reason="legal_duty") is None
    assert Event.objects.get(action="privacy.denied").details["reason"] == "legal_duty"
    assert "was denied" in act(officer, request, "verify")


def test_only_someone_who_may_work_on_it_can_own_it(officer, support, app):
    request = raised(app)
    assert "must be a privacy officer" in act(officer, request, "assign", owner=support.staff.email)
    assert act(officer, request, "assign", owner=officer.staff.email) is None


def test_an_officer_turns_approval_on_and_only_an_admin_turns_it_off(officer, sign_in, app):
    assert sign_in("admin", app).post(url("approval_rule"), {"org": app.path, "require": ""}).status_code == 403
    officer.post(url("approval_rule"), {"org": "acme", "require": ""})
    assert officer.post(url("approval_rule"), {"org": "acme"}).status_code == 403
    assert plans.requires_approval(app.org)
    sign_in("admin", app.org).post(url("approval_rule"), {"org": "acme"})
    assert not plans.requires_approval(app.org)


def test_a_second_person_approves_and_a_new_choice_needs_them_again(officer, sign_in, app, alice):
    plans.set_approval(COMMAND, app.org, required=True)
    request, second = planned(app), sign_in("admin", app.org)
    choice = {"people": get_subject_digest(alice), "save": ""}
    officer.post(url("request_plan", request.pk), choice)
    assert "second person" in act(officer, request, "run", confirm="alice")
    assert "someone else" in act(officer, request, "approve")
    assert "has changed" in act(second, request, "approve", seen="stale")
    assert act(second, request, "approve") is None

    officer.post(url("request_plan", request.pk), choice | {"stop": "on"})

    assert "second person" in act(officer, request, "run", confirm="alice")
    assert [act(second, request, "approve"), act(officer, request, "run", confirm="alice")] == [None, None]


def test_an_alias_linked_after_the_ticks_does_not_widen_an_erasure(officer, app, alice):
    request = planned(app)
    aliases.link_alias(COMMAND, get_subject_digest(alice), "bob")
    assert "Tick them again" in act(officer, request, "run", confirm="alice")


@pytest.mark.parametrize("user_id", ["alice", "never-seen"])
@pytest.mark.parametrize("lift", ["request", "id"])
def test_stop_remembering_refuses_new_memories_until_it_is_lifted(officer, app, alice, user_id, lift):
    request = started(app, "stop", user_id)
    assert request.state == "closed"
    with pytest.raises(Conflict, match="not to be remembered"):
        MemoryFactory(tenant=app, user_id=user_id)

    if lift == "id":
        officer.post(url("lift_stop"), {"tenant": "acme", "user_id": user_id})
    else:
        act(officer, request, "lift")

    assert MemoryFactory(tenant=app, user_id=user_id).key


def test_a_correction_leads_to_the_person_and_is_closed_by_hand(officer, app, alice):
    request = planned(app, "correction", note="It is a wombat")
    assert "yet to be carried out" in act(officer, request, "close")
    act(officer, request, "run")
    assert person_url(alice) in officer.get(url("request", request.pk)).text
    assert act(officer, request, "close") is None
    assert fresh(request).closed_by == officer.staff.actor.ref


def test_an_auditor_lands_on_receipts_and_has_no_tab_for_requests_or_holds(sign_in, app):
    page = sign_in("auditor", app.org).get(url("privacy"), follow=True)
    assert page.resolver_match.url_name == "receipts"
    assert not {"Requests", "Holds"} & {tab["label"] for tab in page.context["tabs"]}
