"""What a legal hold does to previews, and to the acts that would destroy something."""

from datetime import timedelta

import pytest
from django.utils import timezone

from memadmin.core.access import COMMAND
from memadmin.core.errors import Conflict
from memadmin.memories.models import Batch, Feedback, PendingChange, Trashed
from memadmin.memories.remote import reconciliation
from memadmin.memories.stores import Stores
from memadmin.memories.write import edits, expiry
from memadmin.people import legal_holds
from tests.barriers import barrier
from tests.factories import MemoryFactory
from tests.memories.helpers import settle, texts
from tests.memories.views.test_bulk import confirm, draft


def hold(tenant, user_id="alice"):
    return legal_holds.place_on_id(COMMAND, tenant, user_id, reference="CASE-1")


@pytest.fixture
def both(project):
    return [MemoryFactory(tenant=project, user_id=name, memory=f"Is {name}") for name in ("alice", "bob")]


@pytest.mark.parametrize("by_query", [False, True])
def test_a_bulk_preview_offers_only_what_may_go_and_says_how_many_stay(any_backend, support, project, both, by_query):
    hold(project)
    page = draft(support, "delete", None if by_query else both)
    assert ("Delete 1 memory?" in page.text, "1 memory is under a legal hold" in page.text) == (True, True)
    assert "Is alice" not in page.text
    assert "1 memory is under a legal hold, and stayed" in confirm(support, page).text
    settle()
    assert texts() == ["Is alice"]


def test_a_bulk_delete_of_held_memories_alone_is_not_offered_and_cannot_start(support, project, both):
    page = draft(support, "delete", both[:1])
    hold(project)
    page = support.get(page.wsgi_request.get_full_path())
    assert ("Nothing can be deleted" in page.text, "Delete 1 memory" in page.text) == (True, False)
    confirm(support, page)
    assert Batch.objects.get().state == Batch.State.DRAFT


def test_a_release_after_the_preview_deletes_no_more_than_was_shown(support, project, both):
    placed = hold(project)
    page = draft(support, "delete")
    legal_holds.release_hold(COMMAND, placed.pk)
    confirm(support, page)
    assert texts() == ["Is alice"]


@pytest.mark.parametrize("sent", [{"feedback": None}, {"feedback": "POSITIVE"}, {"feedback": "NEGATIVE"}])
def test_an_agent_cannot_wipe_or_overwrite_a_held_persons_feedback(any_backend, api, project, sent):
    about = {"memory_id": MemoryFactory(tenant=project).id}
    hold(project)
    for _ in range(2):  # The first feedback destroys nothing, and neither does a repeat of it.
        api.post("/v1/feedback/", about | {"feedback": "NEGATIVE", "feedback_reason": "I never said so"})
    refusal = api.post("/v1/feedback/", about | sent, status=409)
    assert (refusal["code"], "hold" in refusal["detail"]) == ("held", False)
    assert list(Feedback.objects.values_list("rating", "reason")) == [("NEGATIVE", "I never said so")]


@pytest.mark.django_db(transaction=True)
def test_a_hold_placed_while_feedback_is_withdrawn_keeps_it(project, both):
    edits.rate_memory(COMMAND, both[0], rating="NEGATIVE")
    with barrier(Stores, "require", lambda: hold(project)), pytest.raises(Conflict):
        edits.rate_memory(COMMAND, both[0], rating=None)
    assert Feedback.objects.exists()


@pytest.mark.django_db(transaction=True)
def test_a_hold_placed_during_a_bulk_delete_keeps_its_person_and_lets_the_rest_go(support, project, both):
    page = draft(support, "delete")
    with barrier(Stores, "require", lambda: hold(project)):
        batch = confirm(support, page).context["batch"]
    assert (batch.state, batch.held, texts()) == ("done", 1, ["Is alice"])


@pytest.mark.django_db(transaction=True)
def test_a_hold_placed_during_pruning_keeps_an_expired_record(project):
    record = {"namespace": "notes", "class": "working", "expires_at": "2020-01-01T00:00:00Z"}
    MemoryFactory(tenant=project, memory="Due", **record)
    with barrier(Stores, "get_many", lambda: hold(project)):
        assert expiry.prune_local_records() == 0
    assert texts() == ["Due"]


def test_a_held_persons_delete_that_mem0_carries_out_very_late_still_reaches_the_trash(platform, connect, project, api):
    connect(project, platform)
    memory = MemoryFactory(tenant=project)
    hold(project)
    platform.hold()
    api.send("DELETE", f"/v1/memories/{memory.id}/")
    PendingChange.objects.update(at=timezone.now() - timedelta(hours=1))
    reconciliation.reconcile(PendingChange.objects.get())
    platform.release()
    settle()
    assert Trashed.objects.get().memory.text == memory.text
