from contextlib import suppress
from datetime import date

import pytest

from memadmin.core.access import COMMAND
from memadmin.core.errors import Conflict
from memadmin.insights.corrections.models import Retraction
from memadmin.insights.review import decisions, queue
from memadmin.insights.review.models import ReviewItem
from memadmin.memories.models import Lock, Trashed
from memadmin.memories.write import edits, trash
from memadmin.memories.write.reasons import Reason
from memadmin.people import aliases, directory, legal_holds
from memadmin.people.models import Person
from tests.barriers import barrier
from tests.factories import MemoryFactory
from tests.fakes import ALWAYS
from tests.insights.review.steps import ALICE, decide, memory, say, waiting
from tests.memories.helpers import correct, settle, stored, texts
from tests.pages import Page, toast, url

DENVER, SEATTLE, ALLERGY = "Lives in Denver and is allergic to peanuts", "Lives in Seattle", "Is allergic to peanuts"
BLUE, AGAIN = "Favorite color is blue", "favorite color is blue."
FAR = date(2999, 1, 1)


def pair(tenant, older, newer):
    MemoryFactory(tenant=tenant, memory=BLUE, created_at="2025-01-01", **older)
    return MemoryFactory(tenant=tenant, memory=AGAIN, created_at="2025-02-01", **newer)


def undo(client):
    return client.post(toast(client.get(url("review"))).extra_tags)


def details(text):
    found = memory(text)
    return found.tags, found.categories, found.metadata, found.expiration_date


def test_keeping_one_neither_trashes_nor_blocks_the_others_other_facts(any_backend, api, support):
    say(api, DENVER), say(api, SEATTLE)
    waiting()
    assert f"this becomes “<bdi>{ALLERGY}</bdi>”" in support.get(url("review")).text

    decide(support, "newer", retract="on")

    assert (sorted(texts()), Trashed.objects.count()) == ([ALLERGY, SEATTLE], 0)
    again = [say(api, text)["results"][0]["event"] for text in ("Has a peanut allergy", "Lives in Denver")]
    assert again == ["ADD", "NOOP"]


def test_undo_gives_a_shortened_memory_its_words_back(api, support):
    say(api, DENVER), say(api, SEATTLE)
    decide(support, "newer", retract="on")
    undo(support)
    assert (texts(), Retraction.objects.count()) == ([DENVER, SEATTLE], 0)


def test_a_memory_that_cannot_be_cut_safely_is_left_to_a_correction(api, support):
    say(api, guide_dog := "Lives in Denver with a guide dog"), say(api, SEATTLE)
    assert "says more than the part in conflict" in decide(support, "newer", status=409).text
    page = support.get(url("review")).text
    assert (texts(), "Correct older" in page, "Keep newer" in page) == ([guide_dog, SEATTLE], True, False)


def test_keeping_one_retracts_nothing_unless_that_is_ticked(api, support):
    say(api, "Lives in Denver"), say(api, SEATTLE)
    waiting()
    [box] = [attrs for _, attrs in Page(support.get(url("review"))).elements if attrs.get("name") == "retract"]
    decide(support, "newer")
    assert ("checked" in box, say(api, "Lives in Denver")["results"][0]["event"]) == (False, "ADD")


def test_undoing_a_merge_takes_back_all_that_it_gave(any_backend, project, support):
    older = {"tags": ["a"], "metadata": {"x": 1}, "expiration_date": FAR.isoformat()}
    going = pair(project, older, {"tags": ["a", "b"], "categories": ["c"], "metadata": {"x": 2, "y": 3}})
    edits.set_locked(COMMAND, going.handle, locked=True)
    before = details(BLUE), details(AGAIN)

    decide(support, "older")
    settle()
    assert details(BLUE) == (("a", "b"), ("c",), {"x": 1, "y": 3}, None)
    assert Lock.objects.filter(handle=memory(BLUE).handle).exists()

    support.post(url("restore", going.handle))
    assert (details(BLUE), details(AGAIN)) == before
    assert [lock.handle for lock in Lock.objects.all()] == [memory(AGAIN).handle]


def test_undoing_a_merge_leaves_what_staff_set_since(project, support):
    edits.set_locked(COMMAND, pair(project, {}, {"tags": ["b"], "metadata": {"y": 3}}).handle, locked=True)
    edits.set_locked(COMMAND, memory(BLUE).handle, locked=True)
    decide(support, "older")
    correct(memory(BLUE), tags=["b", "vip"], metadata={"y": 4})
    undo(support)
    assert (details(BLUE), Lock.objects.count()) == ((("vip",), (), {"y": 4}, None), 2)


def test_undoing_a_merge_follows_its_gains_through_a_later_merge(project, support):
    first = pair(project, {"metadata": {"x": 1}}, {"metadata": {"y": 2}})
    decide(support, "older")
    MemoryFactory(tenant=project, memory="My favourite colour is blue")
    decide(support, "newer")
    trash.restore_memory(COMMAND, first.handle)
    assert memory("My favourite colour is blue").metadata == {"x": 1}


@pytest.mark.parametrize(
    ("kept", "going", "after"), [(None, FAR, None), (date(2998, 1, 1), FAR, FAR), (FAR, None, None)]
)
def test_a_merged_fact_lasts_as_long_as_its_longest_copy(project, support, kept, going, after):
    pair(project, *({"expiration_date": day and day.isoformat()} for day in (kept, going)))
    decide(support, "older")
    assert [found.expiration_date for found in stored()] == [after]


def test_a_permanent_fact_is_not_merged_into_an_immutable_copy_that_expires(project, support):
    pair(project, {"immutable": True, "expiration_date": FAR.isoformat()}, {})
    decide(support, "older", status=409)
    assert texts() == [BLUE, AGAIN]


def test_a_merge_whose_delete_fails_at_mem0_is_taken_back(mem0, connect, project, support):
    connect(project, mem0)
    pair(project, {}, {"metadata": {"y": 3}})
    mem0.fail(429, method="DELETE", times=ALWAYS)
    decide(support, "older", status=503)
    assert (memory(BLUE).metadata, waiting()) == ({}, [("duplicate", BLUE, AGAIN)])


def test_a_merge_that_is_pending_at_mem0_says_so_and_can_be_undone_later(platform, connect, project, support):
    connect(project, platform)
    going = pair(project, {}, {"metadata": {"y": 3}})
    platform.hold()
    decide(support, "older")
    assert "pending at Mem0" in str(toast(support.get(url("review"))))
    platform.release()
    settle()
    support.post(url("restore", going.handle))
    assert memory(BLUE).metadata == {}


@pytest.mark.parametrize("worker_has_looked", [True, False])
def test_a_merge_whose_first_step_lands_late_can_be_repeated_and_undone(
    platform, connect, project, support, worker_has_looked
):
    connect(project, platform)
    going = pair(project, {}, {"metadata": {"y": 3}})
    platform.fail(500, method="PUT")
    decide(support, "older", status=502)
    platform.answer(platform.sent("PUT")[-1])
    if worker_has_looked:
        settle()
        assert "Only the first step of the merge went through." in support.get(url("memories")).text
    assert (len(platform.rows), memory(BLUE).metadata) == (2, {"y": 3})
    decide(support, "older")
    settle()
    assert platform.texts() == [BLUE]
    support.post(url("restore", going.handle))
    assert memory(BLUE).metadata == {}


def test_two_peoples_memories_are_never_decided_against_each_other(api, support):
    say(api, "Lives in Denver"), say(api, SEATTLE, user_id="tg:2")
    aliases.link_alias(COMMAND, directory.get_subject_digest(memory("Lives in Denver")), "tg:2")
    correct(memory(SEATTLE), tags=["seen"])
    waiting()
    Person.objects.update(alias_of=None)
    assert support.post(url("decide", ReviewItem.objects.get().pk), {"decision": "newer"}).status_code == 409
    assert api.listed(ALICE) == ["Lives in Denver"]


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize("rival", ["hold", "edit"])
def test_a_merge_that_loses_a_race_changes_nothing(project, rival):
    pair(project, {}, {"metadata": {"y": 3}})
    waiting()
    rivals = {
        "hold": lambda: legal_holds.place_on_id(COMMAND, project, "alice", reference="CASE-1"),
        "edit": lambda: correct(memory(AGAIN), memory="Is allergic to peanuts", reason=Reason("other")),
    }
    with barrier(queue, "load_items", rivals[rival]), pytest.raises(Conflict):
        decisions.keep_one(COMMAND, ReviewItem.objects.get().pk, newer=False)
    assert (len(texts()), memory(BLUE).metadata) == (2, {})


def test_a_merge_that_fails_part_way_changes_nothing(project, monkeypatch):
    pair(project, {}, {"metadata": {"y": 3}})
    waiting()
    monkeypatch.setattr(Trashed.objects, "bulk_create", lambda rows: 1 / 0)
    with suppress(ZeroDivisionError):
        decisions.keep_one(COMMAND, ReviewItem.objects.get().pk, newer=False)
    assert (texts(), memory(BLUE).metadata, ReviewItem.objects.count()) == ([BLUE, AGAIN], {}, 1)
