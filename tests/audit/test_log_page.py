import pytest
import time_machine
from django.db import connection
from django.test.utils import CaptureQueriesContext

from memadmin.audit import log
from memadmin.core.access import COMMAND
from memadmin.core.times import EPOCH
from memadmin.core.web.pagination import PAGE_SIZE
from memadmin.memories.write import trash
from memadmin.people import directory
from memadmin.tenants.permissions import get_access
from memadmin.trail.models import Event
from tests.factories import MemoryFactory, StaffFactory
from tests.pages import htmx, pages, url
from tests.trail.database import tables_with


@pytest.fixture
def memory(support, app):
    """Alice's, added in January, and corrected by support today. Bob's was added and deleted in February."""
    with time_machine.travel("2025-01-10T12:00:00Z"):
        memory = MemoryFactory(tenant=app, memory="Keeps a quokka", user_id="alice-77")
        directory.save_details(
            COMMAND, directory.get_subject_digest(memory), name="Ana Wombat", email="wombat@example.com"
        )
    with time_machine.travel("2025-02-10T12:00:00Z"):
        trash.delete_memory(COMMAND, MemoryFactory(tenant=app, user_id="bob", id="bobs").handle)
    typed = {"memory": "Keeps two quokkas", "reason": "wrong", "ticket": "SUP-1", "note": "The quokka rang"}
    support.post(url("correct", memory.handle), typed | {"seen": memory.fingerprint})
    return memory


@pytest.fixture
def auditor(sign_in, app):
    return sign_in("auditor", app.org)


def actions(client, **query):
    return [entry.event.action for entry in client.get(url("audit", **query)).context["entries"]]


def test_the_log_is_filtered_by_actor_action_person_memory_and_date(auditor, support, memory):
    assert actions(auditor, actor=support.staff.actor.ref, kind="changes") == ["memory.corrected"]
    assert actions(auditor, action="memory.added") == ["memory.added"] * 2
    assert actions(auditor, person="bob") == actions(auditor, memory="bobs") == ["memory.deleted", "memory.added"]
    for name in (memory.id, memory.id.upper(), memory.handle):
        assert actions(auditor, memory=name, kind="changes") == ["memory.corrected", "memory.added"]
    assert actions(auditor, since="2025-02-10", until="2025-02-10") == ["memory.deleted", "memory.added"]
    assert actions(auditor, until="2025-01-10") == ["person.updated", "memory.added"]
    assert actions(auditor, person="bob", action="memory.corrected") == []


def test_a_person_and_a_memory_are_still_found_once_deleted_for_good(auditor, app):
    memory = MemoryFactory(tenant=app)
    trash.delete_memory(COMMAND, memory.handle)
    trash.purge_memory(COMMAND, memory.handle)
    expected = ["memory.purged", "memory.deleted", "memory.added"]
    assert actions(auditor, person="alice") == actions(auditor, memory=memory.id) == expected


def test_a_bad_filter_is_named_and_shows_no_events(auditor):
    response = auditor.get(url("audit", since="yesterday"))
    assert list(response.context["form"].errors) == ["since"]
    assert "entries" not in response.context


def test_an_auditor_sees_no_text_and_no_names(auditor, memory):
    page = auditor.get(url("audit"))
    opened = [auditor.get(url("audit", open=each.address), headers=htmx("detail")) for each in page.context["entries"]]
    everything = "".join(response.text for response in [page, *opened]).lower()
    assert "sup-1" in everything
    assert [word for word in ("quokka", "wombat", "alice-77") if word in everything] == []
    assert actions(auditor, person="wombat@example.com") == []


def test_names_are_shown_and_found_only_where_the_reader_may_also_read(auditor, memory, app, other_app):
    StaffFactory(email=auditor.staff.email, role="viewer", tenant=other_app)
    assert "Wombat" not in auditor.get(url("audit")).text
    StaffFactory(email=auditor.staff.email, role="viewer", tenant=app)
    assert "Wombat" in auditor.get(url("audit")).text
    assert "memory.corrected" in actions(auditor, person="WOMBAT@example.com")


def test_the_log_holds_no_text_query_or_id(support, memory):
    for query in ({"q": "quokka"}, {"q": "wombat@example.com"}, {"person": "alice-77"}, {"at": "quokka"}):
        support.get(url("memories", **query))
    for word in ("quokka", "wombat", "alice-77"):
        assert not any(table.startswith("trail_") for table in tables_with(word))


def test_a_partner_sees_only_their_own_chain(sign_in, other_app, app, memory):
    partner = sign_in("admin", other_app)
    response = partner.get(url("audit"))
    assert {entry.tenant for entry in response.context["entries"]} == {other_app}
    assert "staff" not in str(response.context["form"].fields["actor"].choices)
    assert actions(partner, person=directory.get_subject_digest(memory)) == actions(partner, memory=memory.handle) == []
    for address in (f"{app.chain}.1", "installation.1"):
        assert partner.get(url("audit", open=address)).status_code == 404


def test_pages_show_each_event_once_though_reading_adds_more(auditor, app):
    for _ in range(PAGE_SIZE):
        MemoryFactory(tenant=app)
    expected = list(Event.objects.exclude(chain="installation").order_by("-pk"))
    assert [entry.event for page in pages(auditor, url("audit")) for entry in page.context["entries"]] == expected


@pytest.mark.parametrize(
    ("query", "part"),
    [({"until": "2025-01-11"}, slice(1, None)), ({"since": "2025-01-11", "action": "memory.added"}, slice(-2))],
)
def test_pages_with_a_date_show_each_event_once_though_their_times_are_the_same(auditor, app, query, part):
    for day, count in (("2025-01-10", 2), ("2025-01-11", PAGE_SIZE + 1), ("2025-01-12", 1)):
        with time_machine.travel(f"{day}T12:00:00Z", tick=False):
            MemoryFactory.create_batch(count, tenant=app)
    address = url("audit", **query)
    shown = [each.event for page in pages(auditor, address) for each in page.context["entries"]]
    assert shown == list(Event.objects.filter(action="memory.added").order_by("-pk"))[part]


@pytest.mark.sqlite
@pytest.mark.parametrize(
    ("query", "sign", "step"),
    [
        ({}, '"actor" AS "actor"', "(actor=? AND chain_id=?)"),
        ({"outcome": "refused"}, "'refused'", "(chain_id=? AND outcome=?)"),
    ],
)
def test_actors_and_refusals_are_found_without_reading_the_log(auditor, memory, query, sign, step):
    with CaptureQueriesContext(connection) as queries:
        auditor.get(url("audit", **query))
    lookups = [each["sql"] for each in queries if sign in each["sql"]]
    assert lookups
    with connection.cursor() as cursor:
        for sql in lookups:
            assert step in str(cursor.execute(f"EXPLAIN QUERY PLAN {sql}").fetchall())


@pytest.mark.sqlite
@pytest.mark.parametrize(
    ("wanted", "index"),
    [
        (log.AuditQuery(actions=["memory.deleted"], since=EPOCH), "(chain_id=? AND action=?)"),
        (log.AuditQuery(actions=["memory.deleted"], actor=COMMAND.actor.ref), "(chain_id=? AND action=?)"),
        (log.AuditQuery(actions=["memory.added"], outcome="refused"), "(chain_id=? AND outcome=?)"),
    ],
)
def test_several_filters_start_from_the_rare_one(memory, app, wanted, index):
    reader = log.AuditLog(get_access(StaffFactory(role="admin", tenant=app)))
    plan = log.filter_events(reader, wanted).order_by("-at", "-pk").explain()
    assert "SEARCH trail_event USING INTEGER PRIMARY KEY" in plan
    assert index in plan
