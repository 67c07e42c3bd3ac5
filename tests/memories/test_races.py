"""What must exclude another act does so on PostgreSQL, and no other app or tenant waits."""

from datetime import timedelta

import pytest
from django.db import connection
from django.utils import timezone

from memadmin.backends.filters import Field, equals
from memadmin.core.access import COMMAND
from memadmin.core.db.locking import locked
from memadmin.memories.models import DailyRecall, PendingChange, Trace, Trashed
from memadmin.memories.remote import reconciliation
from memadmin.memories.stores import Stores
from memadmin.memories.traces import erasure, recorder, storage
from memadmin.memories.traces.queries import Question
from memadmin.memories.write import redaction, trash
from memadmin.people import aliases, directory, discovery, legal_holds
from memadmin.people.data_registry import DataSubject
from memadmin.people.models import Person
from tests.barriers import elsewhere, would_wait
from tests.factories import MemoryFactory

pytestmark = [pytest.mark.postgresql, pytest.mark.django_db(transaction=True)]


def hold(tenant):
    legal_holds.place_on_id(COMMAND, tenant, "alice", reference="CASE-1")


def add(tenant):
    return MemoryFactory(tenant=tenant, user_id="alice")


def add_to_trash(tenant):
    return trash.delete_memory(COMMAND, add(tenant).handle).memory


def trace(tenant, query="tea", served=()):
    question = Question(query, equals(Field.USER_ID, "alice"), 10)
    recorder.record_trace(COMMAND, tenant, Trace.Kind.SEARCH, question, [(memory, 1.0) for memory in served])


@pytest.mark.parametrize("depth", [0, 1, 2])
def test_a_hold_at_any_level_keeps_deletes_and_purges_waiting_until_it_commits(app, other_project, depth):
    live, trashed, rivals = add(app), add_to_trash(app), add(other_project)
    with locked():
        hold(next(tenant for tenant in app.lineage if len(tenant.parts) == depth + 1))
        assert would_wait(lambda: trash.delete_memory(COMMAND, live.handle))
        assert would_wait(lambda: trash.purge_memory(COMMAND, trashed.handle))
        assert not would_wait(lambda: trash.delete_memory(COMMAND, rivals.handle))


def test_a_hold_waits_for_a_purge_but_another_apps_hold_does_not(app, other_app):
    trashed = add_to_trash(app)
    with locked():
        trash.purge_memory(COMMAND, trashed.handle)
        assert would_wait(lambda: hold(app.project))
        assert not would_wait(lambda: hold(other_app))


def test_linking_an_alias_keeps_only_its_own_apps_adds_waiting(app, other_app):
    digest = directory.get_subject_digest(add(app))
    with locked():
        aliases.link_alias(COMMAND, digest, "ally")
        assert would_wait(lambda: add(app))
        assert not would_wait(lambda: add(other_app))


def test_two_apps_take_turns_at_a_trace_that_they_share(app, other_app):
    memories = [add(app), add(other_app)]
    trace(app.project, served=memories)
    storage.flush()
    trash.delete_memory(COMMAND, memories[1].handle)
    subject = DataSubject([directory.get_or_create_person(app.project.pk, app.app_id, "alice")])
    with locked(app.lock_path):
        erasure.erase_people(subject, erasure.find_traces(subject))
        assert would_wait(lambda: trash.purge_memory(COMMAND, memories[1].handle))
        assert would_wait(lambda: hold(other_app))
        assert not would_wait(lambda: add(other_app))


def test_a_locked_app_keeps_only_its_own_traces_waiting(app, other_app, other_project, monkeypatch):
    monkeypatch.setattr(storage, "LONG_WAIT", 0.01)
    for tenant in (app, other_app, other_project):
        trace(tenant, tenant.path)
    with locked(app.lock_path):
        elsewhere(storage.flush)
        assert {row.question["query"] for row in Trace.objects.all()} == {other_app.path, other_project.path}
    storage.flush()
    assert (Trace.objects.count(), [row.count for row in DailyRecall.objects.all()]) == (3, [1, 1, 1])


def test_a_shared_trace_is_not_stored_past_a_redaction_that_has_yet_to_commit(app, monkeypatch):
    monkeypatch.setattr(storage, "LONG_WAIT", 0.01)
    memory = MemoryFactory(tenant=app, user_id="alice", memory="Lives in Austin")
    trace(app.project, "Austin")
    with locked():
        redaction.redact_memory(COMMAND, memory.handle, ["Austin"])
        elsewhere(storage.flush)
    storage.flush()
    assert "Austin" not in Trace.objects.get().question["query"]


def test_the_trash_and_old_traces_are_pruned_past_a_locked_app(app, other_app, monkeypatch):
    for module in (trash, erasure):
        monkeypatch.setattr(module, "LONG_WAIT", 0.01)
    for tenant in (app, other_app):
        add_to_trash(tenant)
        trace(tenant)
    storage.flush()
    long_ago = timezone.now() - timedelta(days=400)
    Trashed.objects.update(purge_at=long_ago)
    Trace.objects.update(at=long_ago)
    with locked(app.lock_path):
        assert (elsewhere(trash.purge_due), elsewhere(erasure.delete_expired)) == (1, 1)
    assert (trash.purge_due(), erasure.delete_expired()) == (1, 1)


def test_changes_at_mem0_are_reconciled_past_a_locked_app(app, other_app, monkeypatch):
    monkeypatch.setattr(reconciliation, "LONG_WAIT", 0.01)
    for tenant in (app, other_app):
        PendingChange.objects.create(project=app.project, app_id=tenant.app_id, action="memory.added", actor="system")
    with locked(app.lock_path):
        PendingChange.objects.filter(app_id=app.app_id).update(code="timeout")
        elsewhere(reconciliation.reconcile_due)
    assert dict(PendingChange.objects.values_list("app_id", "state")) == {"web": "PENDING", "kiosk": "FAILED"}


def test_a_page_that_finds_someone_new_waits_for_no_other_app_on_it(app, other_app):
    memories = [add(app), add(other_app)]
    Person.objects.filter(app_id=app.app_id).delete()
    with locked(other_app.lock_path):
        assert not would_wait(lambda: discovery.discover_people(Stores(COMMAND), memories))
    assert Person.objects.count() == 2


def test_a_persons_ids_are_found_by_index(app):
    Person.objects.bulk_create(directory.draft_person(app.project.pk, app.app_id, f"id{n}") for n in range(2000))
    connection.cursor().execute("ANALYZE people_person")
    named = Person.objects.filter(digest=directory.get_subject_digest(add(app)))
    assert "Seq Scan" not in directory.select_digests(named).explain()
