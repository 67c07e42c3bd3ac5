from dataclasses import replace

import pytest

from memadmin.backends.contract import Status
from memadmin.backends.filters import Field, equals
from memadmin.core import limits
from memadmin.core.access import COMMAND
from memadmin.core.errors import Conflict, Invalid, NotFound, TooLarge
from memadmin.memories import agent_memories
from memadmin.memories.models import Feedback
from memadmin.memories.read import history
from memadmin.memories.write import edits, trash
from memadmin.memories.write.reasons import NO_REASON, Reason
from tests.factories import MemoryFactory
from tests.memories.helpers import correct, stored, texts


@pytest.fixture
def austin(app):
    return MemoryFactory(
        tenant=app, memory="Lives in Austin", metadata={"n": 1}, tags=["home"], created_at="2025-01-31"
    )


@pytest.mark.parametrize(
    ("bad", "error", "named"),
    [
        ({"memory": ""}, Invalid, "blank"),
        ({"memory": " \n"}, Invalid, "blank"),
        ({"user_id": "*"}, Invalid, "wildcard"),
        ({"memory": "x" * (limits.TEXT_BYTES + 1)}, TooLarge, "64 KiB"),
    ],
)
def test_one_bad_row_stops_the_whole_add(app, bad, error, named):
    good = {"memory": "Likes tea", "user_id": "alice"}
    with pytest.raises(error, match=named):
        edits.add_memories(COMMAND, app, [good, good | bad])
    assert stored() == []


def test_the_same_text_is_stored_once_for_each_person(app):
    rows = [{"memory": "Likes tea", "user_id": user} for user in ("alice", " alice ", "Alice")]
    assert [outcome.status for outcome in edits.add_memories(COMMAND, app, rows)] == [
        Status.DONE,
        Status.EXISTS,
        Status.DONE,
    ]


def test_changing_the_text_keeps_every_other_field(austin):
    after = correct(austin, memory="Lives in Boston")
    assert stored() == [replace(austin, text="Lives in Boston", updated_at=after.updated_at)]
    assert after.updated_at > austin.updated_at


def test_after_a_correction_only_the_history_has_the_old_text(austin):
    after = correct(austin, memory="Lives in Boston")
    alice = equals(Field.USER_ID, "alice")
    assert agent_memories.search(COMMAND, "Austin", alice, limit=5, threshold=0.3) == []
    assert [hit.memory for hit in agent_memories.search(COMMAND, "Boston", alice, limit=5, threshold=0.3)] == [after]
    assert [version.state["memory"] for version in history.list_versions(after)] == [
        "Lives in Austin",
        "Lives in Boston",
    ]


def test_an_edit_of_a_stale_revision_is_a_conflict(austin):
    correct(austin, memory="Lives in Boston")
    with pytest.raises(Conflict):
        correct(austin, memory="Lives in Denver")
    with pytest.raises(Conflict):
        edits.revert_memory(COMMAND, austin.handle, number=1, seen=austin.fingerprint)
    assert texts() == ["Lives in Boston"]


def test_an_agents_edit_applies_to_the_latest_revision(austin):
    correct(austin, tags=["moved"])
    [after] = edits.update_memories(COMMAND, [(austin, {"memory": "Lives in Boston"})])
    assert (after.text, after.tags) == ("Lives in Boston", ("moved",))


def test_an_agents_edit_does_not_bring_a_deleted_memory_back(austin):
    trash.delete_memory(COMMAND, austin.handle)
    with pytest.raises(NotFound):
        edits.update_memories(COMMAND, [(austin, {"memory": "Lives in Boston"})])
    assert stored() == []


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"memory": "Lives in Austin"}, "changes nothing"),
        ({"memory": None}, "needs text"),
        ({"user_id": "bob"}, "cannot be changed"),
        ({"app_id": "kiosk"}, "cannot be changed"),
        ({"memory": "Lives in Boston", "reason": NO_REASON}, "reason"),
    ],
)
def test_a_bad_correction_is_refused_and_leaves_no_revision(austin, fields, named):
    with pytest.raises(Invalid, match=named):
        correct(austin, **fields)
    assert (stored(), len(history.list_versions(austin))) == ([austin], 1)


def test_a_change_from_one_to_true_is_a_change(austin):
    assert correct(austin, metadata={"n": True}).metadata["n"] is True


def test_an_immutable_memory_can_be_deleted_but_not_changed(app):
    memory = MemoryFactory(tenant=app, immutable=True)
    with pytest.raises(Conflict, match="immutable"):
        correct(memory, memory="Something else")
    trash.delete_memory(COMMAND, memory.handle)
    assert stored() == []


def test_going_back_restores_each_field_as_a_new_revision(austin):
    moved = correct(correct(austin, memory="Lives in Boston"), tags=[], expiration_date="2030-01-31")
    back = edits.revert_memory(COMMAND, austin.handle, number=1, seen=moved.fingerprint)
    assert back == replace(austin, updated_at=back.updated_at)
    assert [version.is_current for version in history.list_versions(back)] == [True, False, False, True]
    with pytest.raises(NotFound, match="no such revision"):
        edits.revert_memory(COMMAND, austin.handle, number=9, seen=back.fingerprint)


def test_history_is_in_order_and_says_why(austin):
    correct(austin, memory="Lives in Boston", reason=Reason("outdated", "SUP-7", "She phoned."))
    revisions = [
        version.revision for version in history.list_versions(trash.delete_memory(COMMAND, austin.handle).memory)
    ]
    assert [(each.action, each.reason, each.ticket, each.note) for each in revisions] == [
        ("memory.added", "", "", ""),
        ("memory.corrected", "outdated", "SUP-7", "She phoned."),
        ("memory.deleted", "", "", ""),
    ]


@pytest.mark.parametrize("ticket", ["alice", "alice1@example.com", "Ana Ruiz 1", "1\n"])
def test_a_name_or_an_address_is_no_ticket(ticket):
    with pytest.raises(Invalid, match="ticket"):
        Reason("wrong", ticket)


def test_feedback_replaces_the_last_and_can_be_withdrawn(austin):
    for rating in ("POSITIVE", "NEGATIVE"):
        edits.rate_memory(COMMAND, austin, rating=rating)
    assert Feedback.objects.get().rating == "NEGATIVE"
    edits.rate_memory(COMMAND, austin, rating=None)
    assert not Feedback.objects.exists()


def test_feedback_on_a_memory_just_deleted_for_good_leaves_no_text_behind(austin):
    trash.purge_memory(COMMAND, trash.delete_memory(COMMAND, austin.handle).memory.handle)
    with pytest.raises(NotFound):
        edits.rate_memory(COMMAND, austin, rating="NEGATIVE", reason="She left Austin.")
    assert not Feedback.objects.exists()
