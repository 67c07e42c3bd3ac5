from datetime import timedelta

import pytest
from django.core.management import CommandError
from django.utils import timezone

from memadmin.core.access import COMMAND
from memadmin.core.db.locking import LockNotTaken, locked
from memadmin.core.errors import Conflict
from memadmin.memories.models import Batch, Trashed
from memadmin.memories.read.search import SearchQuery
from memadmin.memories.write import bulk, expiry, redaction, trash
from memadmin.people import legal_holds
from memadmin.trail.models import Event
from tests.api.caller import Caller
from tests.factories import MemoryFactory
from tests.pages import url


@pytest.fixture
def held(app, run):
    memory = MemoryFactory(tenant=app, memory="Likes tea")
    run("hold", "add", "acme", "--user", "alice", "--reference", "CASE-1")
    return memory


def past_the_undo_window():
    Trashed.objects.update(purge_at=timezone.now() - timedelta(seconds=1))
    return trash.purge_due()


def test_staff_cannot_delete_or_redact_a_held_memory(held, app, support):
    response = support.post(url("delete", held.handle))

    assert (response.status_code, "legal hold" in response.text) == (409, True)
    with pytest.raises(Conflict, match="legal hold"):
        redaction.redact_memory(COMMAND, held.handle, ["tea"])
    assert Caller(app).everything() == ["Likes tea"]


def test_a_bulk_delete_leaves_held_memories_and_says_so(held, app, support):
    MemoryFactory(tenant=app, user_id="bob")
    batch = bulk.create_draft(COMMAND, support.staff, Batch.Kind.DELETE, SearchQuery())
    bulk.start_batch(COMMAND, batch)

    assert Caller(app).everything() == ["Likes tea"]
    assert "1 memory is under a legal hold" in support.get(url("batch", batch.pk)).text


def test_an_agents_delete_hides_the_memory_and_keeps_it_until_the_release(held, app, run):
    bot = Caller(app)
    bot.add("Likes coffee", user_id="bob")
    for user_id in ("alice", "bob"):
        bot.delete(f"/v1/memories/?user_id={user_id}")

    assert (bot.everything(), past_the_undo_window()) == ([], 1)
    with pytest.raises(Conflict, match="legal hold"):
        trash.purge_memory(COMMAND, held.handle)
    run("hold", "release", "acme", "--user", "alice", "--reference", "CASE-1")
    assert past_the_undo_window() == 1


def test_expiry_prunes_no_held_record(held, app):
    for user_id in ("alice", "bob"):
        MemoryFactory(tenant=app, user_id=user_id, namespace="notes", expires_at=1000)

    assert expiry.prune_local_records() == 1
    assert not Trashed.objects.exists()


def test_a_hold_stops_erasure_under_any_of_the_persons_ids(held, app, run):
    Caller(app).put("/agent/v1/people/main", {"aliases": ["alice"]})

    assert "CASE-1" in run("erase", "acme", "--user", "main")
    with pytest.raises(CommandError, match="legal hold"):
        run("erase", "acme", "--user", "main", "--yes")


def test_a_hold_keeps_to_its_tenant_and_covers_what_comes_later(app, other_app, other_project, run):
    run("hold", "add", "acme/bot/web", "--user", "alice", "--reference", "CASE-1", "--allow-unknown")
    here, *elsewhere = (MemoryFactory(tenant=tenant) for tenant in (app, other_app, other_project))

    for memory in elsewhere:
        trash.delete_memory(COMMAND, memory.handle)
    with pytest.raises(Conflict):
        trash.delete_memory(COMMAND, here.handle)


def test_a_hold_covers_someone_known_only_to_mem0(app, project, mem0, connect, run):
    connect(project, mem0, direct=True)
    row = mem0.seed("Likes tea", user_id="alice", app_id="web")
    run("hold", "add", "acme", "--user", "alice", "--reference", "CASE-1")

    assert "directly" in run.stderr
    with pytest.raises(Conflict):
        trash.delete_memory(COMMAND, f"{project.pk}.{row['id']}")


def test_each_hold_is_released_by_its_own_reference_and_audited(held, run):
    run("hold", "add", "acme", "--user", "alice", "--reference", "CASE-2")
    run("hold", "release", "acme", "--user", "alice", "--reference", "CASE-2")

    with pytest.raises(Conflict):
        trash.delete_memory(COMMAND, held.handle)
    with pytest.raises(CommandError, match="No hold"):
        run("hold", "release", "acme", "--user", "alice", "--reference", "CASE-2")
    with pytest.raises(CommandError, match="digit"):
        run("hold", "add", "acme", "--user", "alice", "--reference", "Alice Example")
    assert Event.objects.filter(action__startswith="hold.").count() == 3


def test_the_guard_against_holds_needs_the_lock_of_the_memorys_own_app(app, other_app):
    memory = MemoryFactory(tenant=app)
    with locked(other_app.lock_path), pytest.raises(LockNotTaken):
        legal_holds.require_no_hold([memory])
