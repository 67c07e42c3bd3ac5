import json
import re

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from memadmin.core.access import COMMAND
from memadmin.insights.corrections import retractions
from memadmin.insights.corrections.models import Retraction
from memadmin.insights.review.models import ReviewItem
from memadmin.memories.write import edits, redaction, trash
from memadmin.memories.write.reasons import Reason
from memadmin.people import aliases, data_registry, directory
from memadmin.people.models import Person
from memadmin.trail.models import Event
from tests.factories import MemoryFactory
from tests.insights.review.steps import ALICE, decide, memory, say, waiting
from tests.memories.helpers import WRONG, correct, texts
from tests.pages import url

AUSTIN, BOSTON = "Lives in Austin", "Lives in Boston"


@pytest.fixture
def corrected(api):
    say(api, AUSTIN)
    return correct(memory(AUSTIN), memory=BOSTON)


def test_a_relearned_fact_is_held_and_one_click_accepts_it(any_backend, api, corrected, support):
    answer = say(api, "I moved back to Austin")
    assert (answer["status"], [each["event"] for each in answer["results"]]) == ("SUCCEEDED", ["NOOP"])
    assert api.get(f"/v1/event/{answer['event_id']}/")["status"] == "SUCCEEDED"
    assert api.listed(ALICE) == [BOSTON]
    assert waiting() == [("relearned", "I moved back to Austin")]

    decide(support, "accept")
    assert api.listed(ALICE) == ["I moved back to Austin", BOSTON]
    assert say(api, AUSTIN)["results"][0]["event"] == "ADD"


def test_an_update_to_the_old_words_is_held_too(any_backend, api, corrected, support):
    assert api.put(f"/v1/memories/{corrected.id}/", {"text": "I live in Austin"})["memory"] == BOSTON
    decide(support, "accept")
    assert api.listed(ALICE) == ["I live in Austin"]


def test_a_conversation_is_screened_before_anyone_draws_facts_from_it(any_backend, api, corrected):
    say(api, ["I live in Austin", "Likes tea"], infer=True, async_mode=False)
    say(api, "I live in Austin", infer=True, async_mode=False)
    assert api.listed(ALICE) == ["Likes tea", BOSTON]
    assert waiting() == [("relearned", "I live in Austin")]


def test_a_fact_that_mem0_draws_from_other_words_is_taken_back(mem0, connect, project, api, monkeypatch):
    connect(project, mem0)
    say(api, AUSTIN)
    correct(memory(AUSTIN), memory=BOSTON)
    monkeypatch.setattr(mem0, "extract", lambda text: ["User lives in Austin"])
    say(api, "Nothing beats coming home to the Texan capital", infer=True, async_mode=False)
    assert api.listed(ALICE) == [BOSTON]
    assert waiting() == [("relearned", "User lives in Austin")]


def test_a_retracted_record_does_not_come_back_under_its_id(any_backend, api, support):
    record = {"id": "home", "namespace": "facts", "class": "semantic", "text": AUSTIN, **ALICE}
    api.post("/agent/v1/remember/", record)
    support.post(url("retract", memory(AUSTIN).handle))
    api.post("/agent/v1/remember/", record)
    assert texts() == []
    decide(support, "accept")
    assert texts() == [AUSTIN]


@pytest.mark.parametrize("text", ["Does not live in Austin", "lives in Boston", "Her sister lives in Austin"])
def test_what_says_something_else_is_stored(api, corrected, text):
    say(api, text)
    assert text in api.listed(ALICE)


def test_a_retraction_covers_one_persons_ids_and_nobody_else(api, corrected, app):
    aliases.link_alias(COMMAND, directory.get_subject_digest(corrected), "tg:2")
    owners = [{"user_id": "tg:2"}, {"user_id": "bob"}, {"app_id": app.slug}]
    assert [say(api, AUSTIN, **each)["results"][0]["event"] for each in owners] == ["NOOP", "ADD", "ADD"]


def test_a_fact_is_known_again_under_its_persons_name(api):
    say(api, "Lives in Austin, Texas")
    correct(memory("Lives in Austin, Texas"), memory=BOSTON)
    events = [say(api, f"{name} lives in Austin")["results"][0]["event"] for name in ("Alice", "Tom")]
    assert events == ["NOOP", "ADD"]


def test_screening_adds_one_query_to_an_agents_add(api, corrected):
    with CaptureQueriesContext(connection) as captured:
        say(api, "Likes tea", user_id="bob")
    assert len([each for each in captured if re.search("insights_|memories_lock", each["sql"])]) == 1


def test_an_agent_that_insists_does_not_reopen_a_dismissed_item(api, corrected, support):
    say(api, AUSTIN)
    decide(support, "dismiss")
    say(api, "I live in Austin.")
    assert (waiting(), texts(), ReviewItem.objects.get().snapshot) == ([], [BOSTON], None)
    assert "Austin" not in str(list(Event.objects.values()))


@pytest.mark.parametrize("news", ["I moved back to Austin", "I live in Austin again"])
def test_a_real_change_is_not_lost_behind_a_dismissed_repeat(api, corrected, support, news):
    say(api, AUSTIN)
    decide(support, "dismiss")
    say(api, news)
    assert waiting() == [("relearned", news)]


@pytest.mark.parametrize("retract", [False, True])
@pytest.mark.parametrize("code", ["wrong", "outdated", "requested"])
def test_the_choice_makes_a_retraction_and_the_reason_code_never_does(api, code, retract):
    say(api, [AUSTIN, "Likes tea"])
    correct(memory(AUSTIN), memory=BOSTON, reason=Reason(code, retract=retract))
    trash.delete_memory(COMMAND, memory("Likes tea").handle, reason=Reason(code, retract=retract))
    say(api, [AUSTIN, "Likes tea"])
    assert sorted(texts()) == ([BOSTON] if retract else ["Likes tea", AUSTIN, BOSTON])


@pytest.mark.parametrize(("old", "new"), [("Takes her insulin at 8 am", "Takes her insulin at 8 pm"), ("東京", "京都")])
def test_the_old_wording_is_held_even_after_its_text_is_gone(any_backend, api, old, new):
    say(api, old)
    handle = correct(memory(old), memory=new).handle
    trash.purge_memory(COMMAND, trash.delete_memory(COMMAND, handle).memory.handle)
    say(api, [old, new])
    assert texts() == [new]


def test_the_old_wording_is_held_however_many_retractions_follow(api, corrected, monkeypatch):
    monkeypatch.setattr(retractions, "MOST_REWORDED", 1)
    correct(memory(BOSTON), memory="Lives in Salem")
    say(api, AUSTIN)
    assert texts() == ["Lives in Salem"]


def test_a_memory_that_is_no_persons_is_retracted_for_its_own_agent(api):
    def add(agent, run):
        answer = say(api, "Refunds take 5 days", user_id=None, agent_id=agent, run_id=run)
        return answer["results"][0]["event"]

    assert add("desk", "1") == "ADD"
    correct(memory("Refunds take 5 days"), memory="Refunds take 10 days")
    assert texts() == ["Refunds take 10 days"]
    assert [add("desk", "3"), add("shop", "3")] == ["NOOP", "ADD"]


def test_editing_another_part_of_a_memory_does_not_vouch_for_the_retracted_one(api):
    say(api, [AUSTIN, f"{AUSTIN} and has a red bike"])
    correct(memory(AUSTIN), memory=BOSTON)
    correct(memory(f"{AUSTIN} and has a red bike"), memory=f"{AUSTIN} and has a blue bike")
    events = [say(api, text, run_id="2")["results"][0]["event"] for text in (AUSTIN, f"{AUSTIN} and has a blue bike")]
    assert events == ["NOOP", "ADD"]


def test_a_redaction_does_not_widen_a_retraction_to_what_it_spared(api, support):
    say(api, ["Lives in Austin and has a red bike", "Lives in Boston and has a red bike"])
    handle = memory("Lives in Austin and has a red bike").handle
    decide(support, "newer", retract="on")
    redaction.redact_memory(COMMAND, handle, ["Austin"])
    assert say(api, "Has a red bike")["results"][0]["event"] == "ADD"


def test_deleting_for_good_reaches_the_retraction_of_a_memory_that_was_restored_under_a_new_id(any_backend, api):
    say(api, AUSTIN)
    trash.delete_memory(COMMAND, handle := correct(memory(AUSTIN), memory=BOSTON).handle)
    trash.purge_memory(
        COMMAND, trash.delete_memory(COMMAND, trash.restore_memory(COMMAND, handle).handle).memory.handle
    )
    assert list(Retraction.objects.values_list("text", "correction")) == [("", "")]


def test_going_back_or_restoring_ends_a_retraction(api, corrected):
    edits.revert_memory(COMMAND, corrected.handle, number=1, seen=corrected.fingerprint)
    trash.delete_memory(COMMAND, corrected.handle, reason=WRONG)
    trash.restore_memory(COMMAND, corrected.handle)
    assert say(api, "I am based in Austin")["results"][0]["event"] == "ADD"


@pytest.mark.django_db(transaction=True)
def test_a_retraction_outlives_the_trash_without_its_text_until_an_erasure(api, run):
    say(api, AUSTIN)
    trash.purge_memory(COMMAND, trash.delete_memory(COMMAND, memory(AUSTIN).handle, reason=WRONG).memory.handle)
    assert "austin" not in str(list(Retraction.objects.values())).lower()
    say(api, AUSTIN)
    assert texts() == []

    run("erase", "acme/bot", "--user", "alice", "--yes")
    assert (Retraction.objects.count(), ReviewItem.objects.count()) == (0, 0)


def test_the_access_export_and_redaction_reach_what_was_retracted_and_held(api, corrected):
    def kept():
        who = data_registry.DataSubject(list(Person.objects.all()))
        ours = [each for each in data_registry.list_data_sources() if {Retraction, ReviewItem} & set(each.stores)]
        return json.dumps([each.export(row) for each in ours for row in each.find(who)])

    say(api, "I live in Austin")
    assert (AUSTIN in kept(), "I live in Austin" in kept()) == (True, True)
    redaction.redact_memory(COMMAND, corrected.handle, ["Austin"])
    assert "Austin" not in kept()


def test_a_lock_stops_agents_but_not_staff(any_backend, api, corrected, support):
    support.post(url("lock", corrected.handle))
    path = f"/v1/memories/{corrected.id}/"
    assert "locked" in api.put(path, {"text": "Lives in Rome"}, status=409)["detail"]
    api.delete(path, status=409)
    correct(memory(BOSTON), memory="Lives in Salem")

    support.post(url("unlock", corrected.handle))
    assert api.put(path, {"text": "Lives in Rome"})["memory"] == "Lives in Rome"
    assert Event.objects.filter(action__in=["memory.locked", "memory.unlocked"]).count() == 2


def test_a_lock_does_not_keep_a_person_from_being_forgotten(any_backend, api, corrected):
    edits.set_locked(COMMAND, corrected.handle, locked=True)
    api.delete("/v1/memories/?user_id=alice")
    assert texts() == []


def test_a_lock_says_that_it_cannot_cover_direct_calls(platform, connect, project, support):
    connect(project, platform, direct=True)
    edits.set_locked(COMMAND, (handle := MemoryFactory(tenant=project).handle), locked=True)
    assert "A lock cannot cover those calls" in support.get(url("memory", handle)).text
