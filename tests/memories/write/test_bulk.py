import pytest

from memadmin.core import limits
from memadmin.core.access import COMMAND
from memadmin.core.errors import Conflict, Invalid, NotFound, TooLarge
from memadmin.memories.read import search
from memadmin.memories.write import bulk, trash
from memadmin.tenants.permissions import get_access
from memadmin.tenants.team import members
from memadmin.trail.models import Event
from tests.factories import MemoryFactory, StaffFactory
from tests.memories.helpers import add_many, correct, stored

ALL = search.SearchQuery()


@pytest.fixture
def member(app):
    return StaffFactory(role="support", tenant=app)


@pytest.fixture
def access(member):
    return get_access(member)


@pytest.fixture
def started(access, member):
    def started(kind, selection=ALL, **options):
        batch = bulk.create_draft(access, member, kind, selection)
        bulk.start_batch(access, batch, **options)
        return batch

    return started


def test_a_draft_changes_nothing_and_then_acts_on_exactly_what_it_counted(app, other_app, access, member):
    add_many(app, 7)
    theirs = MemoryFactory(tenant=other_app)
    batch = bulk.create_draft(access, member, "delete", ALL)
    preview = bulk.preview_draft(access, batch)
    assert (batch.total, len(preview.sample), preview.others, len(stored())) == (7, 5, 2, 8)
    later = MemoryFactory(tenant=app)
    bulk.start_batch(access, batch)
    assert (batch.state, batch.changed, stored()) == ("done", 7, [theirs, later])


def test_a_selection_outside_the_tenant_is_nothing(other_app, started):
    with pytest.raises(Invalid, match="Nothing is selected"):
        started("delete", [MemoryFactory(tenant=other_app).handle, "nonsense", ""])


def test_more_than_the_limit_is_refused(app, started, monkeypatch):
    monkeypatch.setattr(limits, "BULK_MEMORIES", 2)
    add_many(app, 3)
    with pytest.raises(TooLarge, match="up to 2"):
        started("delete")


def test_a_long_delete_runs_as_a_job_and_is_undone_as_one(app, access, started):
    memories = add_many(app, limits.CHUNK + 1)
    batch = started("delete")
    with pytest.raises(Conflict):
        bulk.undo_batch(access, batch)
    batch.run()
    assert (batch.state, batch.position, stored()) == ("done", len(memories), [])
    bulk.undo_batch(access, batch).run()
    assert {memory.id: memory for memory in stored()} == {memory.id: memory for memory in memories}


def test_an_undo_leaves_what_others_did_meanwhile(app, access, started):
    first, deleted_again, purged = add_many(app, 3)
    batch = started("delete")
    trash.delete_memory(COMMAND, trash.restore_memory(COMMAND, deleted_again.handle).handle)
    trash.purge_memory(COMMAND, purged.handle)
    undone = bulk.undo_batch(access, batch)
    assert (undone.changed, stored()) == (1, [first])
    assert bulk.undo_batch(access, batch) == undone


def test_undoing_a_tag_keeps_earlier_tags_and_later_edits(app, access, started):
    for fields in ({"tags": ["vip"]}, {"immutable": True}, {"tags": ["old"]}):
        MemoryFactory(tenant=app, **fields)
    batch = started("tag", tag=" vip ")
    assert (batch.changed, [memory.tags for memory in stored()]) == (1, [("vip",), (), ("old", "vip")])
    correct(stored()[-1], memory="Edited since")
    bulk.undo_batch(access, batch)
    assert ([memory.tags for memory in stored()], stored()[-1].text) == ([("vip",), (), ("old",)], "Edited since")


def test_taking_the_role_away_stops_the_job_and_giving_it_back_lets_it_go_on(app, access, member, started):
    add_many(app, limits.CHUNK + 1)
    batch = started("delete")
    members.remove_roles(COMMAND, member, tenant=app)
    batch.run()
    assert (batch.state, len(stored())) == ("failed", batch.total)
    StaffFactory(email=member.email, role="support", tenant=app)
    bulk.start_batch(access, batch)
    batch.run()
    assert (batch.state, stored()) == ("done", [])


def test_a_failed_job_that_was_undone_cannot_go_on(app, access, started):
    add_many(app, limits.CHUNK + 1)
    batch = started("delete")
    next(batch.steps())
    batch.state = "failed"
    batch.save(update_fields=["state"])
    bulk.undo_batch(access, batch)
    with pytest.raises(Conflict, match="undone"):
        bulk.start_batch(access, batch)
    assert len(stored()) == batch.total


def test_a_batch_is_its_own_staff_members_alone(app, started):
    MemoryFactory(tenant=app)
    with pytest.raises(NotFound):
        bulk.get_batch(COMMAND, StaffFactory(), started("delete").pk)


def test_each_transaction_of_a_bulk_delete_is_short_and_keeps_to_one_app(app, other_app):
    memories = add_many(app, limits.WRITE_CHUNK + 1) + add_many(other_app, 2)
    staff = StaffFactory(role="support", tenant=app.project)
    access = get_access(staff)
    bulk.start_batch(access, bulk.create_draft(access, staff, "delete", [memory.handle for memory in memories]))
    assert sorted(len(event.memories) for event in Event.objects.filter(action="memory.deleted")) == [1, 2, 40]
