from datetime import timedelta

import pytest
import time_machine
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from memadmin.audit import verification
from memadmin.core.access import COMMAND
from memadmin.trail.models import Event
from tests.factories import MemoryFactory
from tests.pages import url


@pytest.fixture
def auditor(sign_in, app):
    for _ in range(4):
        MemoryFactory(tenant=app)
    return sign_in("auditor", app)


def tamper(app):
    Event.objects.filter(chain=app.chain, seq=3).update(actor="staff:9")


def test_the_periodic_task_checks_a_little_at_a_time_and_then_only_what_is_new(auditor, app, monkeypatch):
    monkeypatch.setattr(verification, "EVENTS_AT_ONCE", 3)
    assert "Not checked yet" in auditor.get(url("audit")).text
    rounds = list(iter(verification.verify_due_chains, 0))
    assert (max(rounds), sum(rounds)) == (3, Event.objects.count())
    MemoryFactory(tenant=app)
    assert verification.get_overview(COMMAND).unchecked == verification.verify_due_chains() == 1


def test_an_old_event_that_is_changed_is_found_within_a_day_and_stays_shown(auditor, app, monkeypatch):
    verification.verify_due_chains()
    tamper(app)
    for days in (2, 4):
        with time_machine.travel(timezone.now() + timedelta(days=days)):
            verification.verify_due_chains()
        assert "Event 3 was changed." in auditor.get(url("audit")).text
        monkeypatch.setattr(verification, "EVENTS_AT_ONCE", 1)


def test_checking_from_the_start_finds_a_fault_and_its_repair(auditor, app, sign_in, other_app):
    verification.verify_due_chains()
    tamper(app)
    assert "Event 3 was changed." in auditor.post(url("audit_chains"), follow=True).text
    assert "broken" not in sign_in("auditor", other_app).get(url("audit")).text
    Event.objects.filter(actor="staff:9").update(actor="command")
    assert "Broken" not in auditor.post(url("audit_chains"), follow=True).text


def test_showing_the_state_reads_no_event(auditor):
    with CaptureQueriesContext(connection) as queries:
        auditor.get(url("audit_chains"))
    assert not [query for query in queries if Event._meta.db_table in query["sql"]]
