"""The home page counts what each role can act on, and reads nobody's data."""

from datetime import timedelta

import pytest

from memadmin.core.access import COMMAND
from memadmin.insights.review.models import ReviewItem
from memadmin.memories.models import Batch
from memadmin.notifications.alerts import evaluation
from memadmin.privacy.requests import automation, intake, plans
from memadmin.privacy.requests.models import get_utc_today
from memadmin.privacy.retention import rules
from memadmin.privacy.retention.models import RetentionRun
from memadmin.trail.models import Event
from tests.factories import MemoryFactory, StaffFactory, TenantFactory
from tests.pages import url
from tests.privacy.portal.steps import Portal
from tests.privacy.requests.steps import started


@pytest.fixture(autouse=True)
def work(app):
    memory = MemoryFactory(tenant=app, user_id="maya", memory="[object Object]")
    ReviewItem.objects.create(key="1", kind="junk", project=app.project, app_id=app.app_id, handle=memory.handle)
    received_on = get_utc_today() - timedelta(days=40)
    intake.raise_request(COMMAND, app, "maya", kind="access", law="gdpr", received_on=received_on)
    evaluation.evaluate_alerts()


def list_rows(client, staff):
    client.force_login(staff)
    return [(row.title, row.count.value) for row, _ in client.get("/").context["rows"]]


@pytest.mark.parametrize(
    ("role", "titles"),
    [
        ("viewer", []),
        ("auditor", []),
        ("support", ["Junk"]),
        ("privacy", ["Overdue privacy requests", "Open alerts", "Junk"]),
    ],
)
def test_each_role_sees_only_what_it_can_act_on(client, app, role, titles):
    assert list_rows(client, StaffFactory(role=role, tenant=app)) == [(title, 1) for title in titles]


def test_another_tenants_work_is_not_counted(client):
    assert list_rows(client, StaffFactory(role="admin", tenant=TenantFactory(path="rival/bot"))) == []


def test_it_names_nobody_logs_no_read_and_each_next_step_opens(client, app):
    client.force_login(StaffFactory(role="admin", tenant=app))
    events = Event.objects.count()
    page = client.get("/")
    assert Event.objects.count() == events
    assert "maya" not in page.text
    assert [client.get(address).status_code for _, address in page.context["rows"]] == [200] * 3


def test_a_failed_job_shows_to_whoever_started_it(client, app):
    staff = StaffFactory(role="support", tenant=app)
    Batch.objects.create(kind="delete", staff=staff, state="failed", error="Mem0 did not answer.")
    assert list_rows(client, StaffFactory(role="support", tenant=app)) == [("Junk", 1)]
    assert list_rows(client, staff)[0] == ("Your bulk change failed", 1)
    assert client.get(client.get("/").context["rows"][0][1]).status_code == 200


@pytest.mark.parametrize(("route", "label"), [("undo_run", "Undo a bad run"), ("new_copy", "Import and copy")])
def test_undo_and_copy_have_sections_of_their_own(client, app, route, label):
    client.force_login(StaffFactory(role="admin", tenant=app))
    assert client.get(url(route)).context["section"].label == label


def test_the_menu_counts_what_waits_in_each_section(app, sign_in):
    def counts(client):
        groups = client.get(url("people")).context["section_groups"]()
        badges = ((section.label, badge) for _, group in groups for section, badge in group if badge)
        return {label: (badge.count.value, badge.is_urgent) for label, badge in badges}

    assert counts(sign_in("privacy", app)) == {"Review": (1, False), "Alerts": (1, True), "Privacy": (1, True)}
    assert counts(sign_in("support", app)) == {"Review": (1, False)}
    assert counts(sign_in("admin", TenantFactory())) == {}


def test_a_request_that_waits_for_an_officer_shows_long_before_it_is_due(client, app):
    plans.set_approval(COMMAND, app.org, required=True)
    Portal(app, "maya").erase()
    while automation.advance_due():
        pass
    assert ("Privacy requests to work on", 1) in list_rows(client, StaffFactory(role="privacy", tenant=app))


def test_a_failed_export_or_retention_run_shows_to_any_officer(client, app):
    request = started(app, "access", "maya")
    request.exports.update(state="failed")
    rule = rules.add_rule(COMMAND, app, {"age_days": 30})
    RetentionRun.objects.create(rule=rule, state="failed")
    officer = StaffFactory(role="privacy", tenant=app)
    assert {(f"The export for {request.reference} failed", 1), ("Failed retention rules", 1)} < {
        *list_rows(client, officer)
    }
    RetentionRun.objects.create(rule=rule, state="done")
    assert "Failed retention rules" not in dict(list_rows(client, officer))
