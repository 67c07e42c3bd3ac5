"""Other memories that say what staff have just retracted."""

from datetime import timedelta

import pytest
import time_machine
from django.utils import timezone

from memadmin.core.access import COMMAND, on_behalf_of
from memadmin.core.errors import Unavailable
from memadmin.insights.corrections import copies
from memadmin.insights.corrections.models import Retraction
from memadmin.memories import hooks
from memadmin.memories.models import Trashed
from memadmin.memories.read import search
from memadmin.memories.remote import reconciliation
from memadmin.memories.write import checks, edits, trash
from memadmin.memories.write.reasons import Reason
from memadmin.people import aliases, directory, legal_holds
from memadmin.site.periodic_tasks import PERIODIC_TASKS
from tests.barriers import barrier
from tests.insights.review.steps import ALICE, memory, say, waiting
from tests.memories.helpers import WRONG, correct, stored, texts
from tests.pages import url

AUSTIN, COPY, BOSTON = "Lives in Austin", "I live in Austin", "Lives in Boston"


@pytest.fixture
def twice(api):
    say(api, AUSTIN)
    say(api, COPY, agent_id="desk")


def run_periodic_task_later(minutes=10):
    with time_machine.travel(timezone.now() + timedelta(minutes=minutes)):
        PERIODIC_TASKS["remove_retracted_copies"].work()


def is_held(api):
    return say(api, "Is based in Austin")["results"][0]["event"] == "NOOP"


def test_a_correction_takes_a_second_copy_out_of_service_and_says_so(any_backend, api, twice, support):
    edits.set_locked(COMMAND, memory(COPY).handle, locked=True)
    handle = correct(memory(AUSTIN), memory=BOSTON).handle
    assert api.listed(ALICE) == [BOSTON]
    page = support.get(url("memory", handle)).text
    assert "1 other copy of the retracted fact went to the trash." in page
    assert url("memory", Trashed.objects.get().handle) in page


def test_deleting_and_restoring_the_copy_does_not_end_the_retraction(any_backend, api, twice):
    correct(memory(AUSTIN), memory=BOSTON)
    restored = trash.restore_memory(COMMAND, Trashed.objects.get().handle)
    trash.restore_memory(COMMAND, trash.delete_memory(COMMAND, restored.handle).memory.handle)
    run_periodic_task_later()
    assert (sorted(texts()), is_held(api)) == ([COPY, BOSTON], True)


def test_undoing_a_retraction_brings_its_copies_back(any_backend, api, twice):
    handle = trash.delete_memory(COMMAND, memory(AUSTIN).handle, reason=WRONG).memory.handle
    assert texts() == []
    trash.restore_memory(COMMAND, handle)
    assert (sorted(texts()), Retraction.objects.exists()) == ([COPY, AUSTIN], False)


def test_going_back_to_the_old_revision_brings_the_copies_back(api, twice):
    corrected = correct(memory(AUSTIN), memory=BOSTON)
    edits.revert_memory(COMMAND, corrected.handle, number=1, seen=corrected.fingerprint)
    assert (sorted(texts()), is_held(api)) == ([COPY, AUSTIN], False)


def test_copies_are_those_of_the_persons_ids_and_nobody_elses(api, app):
    for owner in ({}, {"user_id": "tg:2"}, {"user_id": "bob"}, {"app_id": app.slug}):
        say(api, AUSTIN, **owner)
    aliases.link_alias(COMMAND, directory.get_subject_digest(stored()[0]), "tg:2")
    correct(stored()[0], memory=BOSTON)
    left = [(kept.user_id, kept.app_id, kept.text) for kept in stored()]
    assert left == [("alice", None, BOSTON), ("bob", None, AUSTIN), ("alice", app.slug, AUSTIN)]


def test_a_different_fact_with_the_same_stems_is_pointed_out_and_stays(any_backend, api):
    say(api, ["Likes old cars", "Likes cars"])
    handle = correct(memory("Likes old cars"), memory="Likes new bikes").handle
    assert sorted(texts()) == ["Likes cars", "Likes new bikes"]
    assert "may still say" in hooks.describe_follow_ups(handle)


def test_another_visitors_run_of_the_same_agent_keeps_its_memory(api):
    for text, run_id in ((AUSTIN, "first"), (COPY, "first"), (AUSTIN, "second")):
        api.post("/v3/memories/add/", {"messages": text, "infer": False, "agent_id": "desk", "run_id": run_id})
    assert "1 other memory may still say" in hooks.describe_follow_ups(correct(memory(COPY), memory=BOSTON).handle)
    assert sorted((kept.run_id, kept.text) for kept in stored()) == [("first", BOSTON), ("second", AUSTIN)]


def test_without_the_choice_a_copy_is_left_alone(twice):
    correct(memory(AUSTIN), memory=BOSTON, reason=Reason("wrong"))
    assert sorted(texts()) == [COPY, BOSTON]


def test_a_memory_that_says_more_is_kept_and_pointed_out_until_it_is_corrected(api):
    more = f"{AUSTIN} and is allergic to peanuts"
    say(api, [AUSTIN, more])
    handle = correct(memory(AUSTIN), memory=BOSTON).handle
    assert "1 other memory may still say what was retracted" in hooks.describe_follow_ups(handle)
    correct(memory(more), memory="Is allergic to peanuts")
    assert hooks.describe_follow_ups(handle) == ""


def test_under_a_legal_hold_the_copy_is_corrected_and_not_deleted(any_backend, api, project, twice):
    legal_holds.place_on_id(COMMAND, project, "alice", reference="CASE-1")
    handle = correct(memory(AUSTIN), memory=BOSTON).handle
    assert (texts(), Trashed.objects.exists()) == ([BOSTON, BOSTON], False)
    assert "1 other copy was corrected too" in hooks.describe_follow_ups(handle)


@pytest.mark.parametrize("step", [(search, "walk_chunks"), (trash, "trash_memories")], ids=["reading", "deleting"])
def test_a_failing_backend_is_admitted_and_the_periodic_task_finishes(any_backend, twice, monkeypatch, step):
    def fail(*args):
        raise Unavailable("Mem0 did not answer.", code="backend_failed")

    wrong = memory(AUSTIN)
    with monkeypatch.context() as patch:
        patch.setattr(*step, fail)
        correct(wrong, memory=BOSTON)
    assert "may still be served" in hooks.describe_follow_ups(wrong.handle)
    run_periodic_task_later()
    assert (texts(), Retraction.objects.get().due_at) == ([BOSTON], None)


@pytest.mark.django_db(transaction=True)
def test_a_write_that_passed_the_screen_just_before_the_correction_is_caught_later(api, project):
    say(api, AUSTIN)
    with barrier(checks, "find_withheld", lambda: correct(memory(AUSTIN), memory=BOSTON)):
        edits.add_memories(on_behalf_of("key:1", "bot"), project, [{"memory": COPY, **ALICE}])
    run_periodic_task_later()
    assert texts() == [BOSTON]


@pytest.mark.django_db(transaction=True)
def test_a_copy_that_is_edited_while_copies_are_looked_for_stays(twice):
    def edit():
        correct(memory(COPY), memory="Is allergic to peanuts", reason=Reason("other"))

    with barrier(copies.retractions, "hash_memory", edit):
        correct(memory(AUSTIN), memory=BOSTON)
    assert sorted(texts()) == ["Is allergic to peanuts", BOSTON]


def test_a_restored_copy_is_no_duplicate_of_the_correction(api):
    say(api, "Name is mcdonald")
    say(api, "Name is mcdonald", agent_id="desk")
    correct(memory("Name is mcdonald"), memory="Name is McDonald")
    trash.restore_memory(COMMAND, Trashed.objects.get().handle)
    assert (len(texts()), waiting()) == (2, [])


@pytest.mark.parametrize("failed", [False, True], ids=["confirmed", "never carried out"])
def test_a_copy_whose_delete_is_pending_at_mem0_is_followed_up(platform, connect, project, api, failed):
    connect(project, platform)
    say(api, [AUSTIN, COPY])
    platform.hold()
    handle = correct(memory(AUSTIN), memory=BOSTON).handle
    assert "once Mem0 confirms" in hooks.describe_follow_ups(handle)
    run_periodic_task_later()
    platform.release(failed=failed)
    with time_machine.travel(timezone.now() + timedelta(hours=1)):
        reconciliation.reconcile_due()
    run_periodic_task_later(120)
    assert (platform.texts(), "went to the trash" in hooks.describe_follow_ups(handle)) == ([BOSTON], True)
