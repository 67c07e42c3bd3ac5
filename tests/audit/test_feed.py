"""The audit feed gives each event once, and says where staff's came from."""

import json
import threading
from datetime import timedelta
from types import SimpleNamespace

import pytest
from django.db import connection, transaction
from django.utils import timezone

from memadmin.audit import feed
from memadmin.audit.management.commands import audit
from memadmin.core.access import COMMAND, SYSTEM
from memadmin.core.db.locking import locked
from memadmin.core.signatures import hash_document
from memadmin.tenants.signin.links import issue_link
from memadmin.trail import chains
from memadmin.trail.actions import Action
from memadmin.trail.models import Event, EventSource
from memadmin.trail.sources import prune_sources
from tests.api.caller import Caller, Manager
from tests.factories import MemoryFactory, StaffFactory
from tests.pages import url

pytestmark = pytest.mark.sql


@pytest.fixture
def siem(project):
    return Manager("auditor", project.org)


def drain(siem, after="", limit=100):
    events = []
    while (page := siem.get(f"audit?limit={limit}&after={after}"))["events"]:
        events, after = events + page["events"], page["next"]
    return events, page["next"]


def test_polling_gives_each_event_of_all_the_tenants_chains_exactly_once(siem, app, other_app, other_project):
    seen, cursor = [], ""
    for home in (app, other_project, other_app, app.project):
        MemoryFactory(tenant=home)
        events, cursor = drain(siem, cursor, limit=3)
        seen += events
    own = Event.objects.exclude(chain__in=["installation", other_project.chain, other_project.org.chain])
    assert [event["hash"] for event in seen] == [event.hash for event in own.order_by("pk")]
    for event in seen:
        assert hash_document({name: event[name] for name in Event(at=timezone.now()).body()}) == event["hash"]
    assert (seen[0]["actor_name"], seen[0]["tenant"], seen[0]["tenant_name"]) == ("Command line", "acme", "acme")


def test_a_cursor_whose_event_a_restore_lost_goes_on_with_what_is_new(siem, app):
    drain(siem)
    with transaction.atomic():
        MemoryFactory(tenant=app)
        _, cursor = drain(siem)
        transaction.set_rollback(True)
    memory = MemoryFactory(tenant=app)
    assert drain(siem, cursor)[0][0]["memories"] == [memory.handle]


@pytest.mark.parametrize("cursor", ["7", "org:1.1", "%00"])
def test_a_made_up_cursor_is_refused(siem, cursor):
    assert "`after`" in siem.get(f"audit?after={cursor}", 400)["detail"]


@pytest.mark.postgresql
def test_an_event_that_commits_late_is_not_passed_over(transactional_db, app, other_app, monkeypatch):
    monkeypatch.setattr(feed, "_WAIT_SECONDS", 0.1)
    cursor = feed.read_feed(COMMAND.within(app.org.parts), after="", limit=100).next
    written, may_commit = threading.Event(), threading.Event()

    def commit_late():
        with transaction.atomic():
            with locked():
                chains.append_event(app.chain, SYSTEM.actor, Action.TENANT_UPDATED)
            written.set()
            may_commit.wait(30)
        connection.close()

    (thread := threading.Thread(target=commit_late)).start()
    written.wait(30)
    chains.append_event(other_app.chain, SYSTEM.actor, Action.TENANT_UPDATED)
    early = feed.read_feed(COMMAND.within(app.project.parts), after=cursor, limit=100)
    may_commit.set()
    thread.join()
    late = feed.read_feed(COMMAND.within(app.project.parts), after=early.next, limit=100)
    assert [event["chain"] for event in early.events + late.events] == [app.chain, other_app.chain]


def test_the_command_follows_from_a_cursor(run, app, monkeypatch):
    *_, last = map(json.loads, run("audit", "export", "acme", "--after", "0").splitlines())
    acts = iter([lambda: MemoryFactory(tenant=app)])

    def sleep(seconds):
        for act in acts:
            return act()
        raise KeyboardInterrupt

    monkeypatch.setattr(audit, "time", SimpleNamespace(sleep=sleep))
    lines = run("audit", "export", "acme", "--after", last["cursor"], "--follow").splitlines()
    assert [json.loads(line)["action"] for line in lines] == ["audit.exported", "memory.added"]


def test_sign_ins_and_staff_acts_have_their_request_and_address_for_a_while(client, siem, app, settings):
    link = issue_link(COMMAND, StaffFactory(role="admin", tenant=app))
    answers = [client.post(link, REMOTE_ADDR="203.0.113.7"), client.get(url("people"), REMOTE_ADDR="203.0.113.7")]
    Caller(app).add("Likes tea", user_id="alice")

    def list_sources():
        events = (event for event in drain(siem)[0] if event["request_id"] and event["action"] != "audit.exported")
        return [(event["action"], event["request_id"], event["source_address"]) for event in events]

    actions = ("staff.signed_in", "person.listed")
    assert list_sources() == [
        (action, answer["X-Request-ID"], "203.0.113.7") for action, answer in zip(actions, answers, strict=True)
    ]
    assert "203.0.113.7" not in repr(list(Event.objects.values()))
    assert (
        "203.0.113.7" in client.get(url("audit", open=f"{app.chain}.{Event.objects.get(action=actions[0]).seq}")).text
    )
    EventSource.objects.update(at=timezone.now() - timedelta(days=settings.SOURCE_DAYS))
    prune_sources()
    assert (EventSource.objects.count(), list_sources()) == (0, [])


def test_no_address_is_kept_if_the_operator_says_so(sign_in, app, settings):
    settings.SOURCE_DAYS = 0
    sign_in().get(url("people"))
    assert not EventSource.objects.exists()
