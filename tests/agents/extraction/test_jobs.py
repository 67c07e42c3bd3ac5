import json
from datetime import timedelta

import pytest
import time_machine
from django.core import serializers
from django.utils import timezone

from memadmin.agents import events
from memadmin.agents.extraction import configuration, endpoint, jobs, sources
from memadmin.agents.extraction.models import Extraction, SourceMessage
from memadmin.agents.keys.api_keys import revoke_key
from memadmin.agents.models import Call, Key
from memadmin.core.access import COMMAND
from memadmin.memories import agent_memories
from memadmin.memories.models import Revision
from memadmin.memories.write import edits, trash
from memadmin.people import aliases
from memadmin.people.models import Person, person_digest
from memadmin.trail.models import Event
from tests.api.caller import Caller, texts
from tests.factories import MemoryFactory
from tests.live import wait_for
from tests.pages import url
from tests.privacy.requests.steps import stop_remembering

TALK = [
    {"role": "system", "content": "Be kind."},
    {"role": "user", "content": "No <b>meat</b> for me, and I moved to Lisbon"},
    {"role": "assistant", "content": "Do you eat fish?"},
    {"role": "user", "content": "Never"},
]
AS_THEY_ARE = ["Never", TALK[1]["content"]]


def add(api, messages=TALK, status=200, **options):
    return api.post("/v3/memories/add/", {"messages": messages, "user_id": "alice", **options}, status)


def add_now(api, messages=TALK, **options):
    return add(api, messages, async_mode=False, **options)


def work():
    for job in Extraction.objects.order_by("pk"):
        job.run()


def event(api, added):
    return api.get(f"/v1/event/{added['event_id']}/")


def handles(added):
    return [agent_memories.get(COMMAND, result["id"]).handle for result in added["results"]]


def kept():
    return list(SourceMessage.objects.order_by("pk").values_list("text", flat=True))


def test_an_add_is_pending_until_its_job_has_drawn_the_facts(api, chat):
    added = add(api, metadata={"channel": "web"}, timestamp=1_700_000_000, expiration_date="2999-01-01")
    assert (added["status"], event(api, added)["status"], api.everything(), chat.requests) == ("PENDING",) * 2 + (
        [],
        [],
    )
    chat.draws(("Is vegetarian", 1, 3))
    work()
    done = event(api, added)
    assert (done["status"], done["error"], done["metadata"]) == ("SUCCEEDED", None, {"count": 1})
    fact = api.get(f"/v1/memories/{done['results'][0]['id']}/")
    assert (fact["memory"], fact["user_id"], fact["metadata"]) == ("Is vegetarian", "alice", {"channel": "web"})
    assert (fact["created_at"][:10], fact["expiration_date"]) == ("2023-11-14", "2999-01-01")
    assert Revision.objects.get().actor_label == "bot"


def test_the_endpoint_gets_the_key_the_instructions_and_no_system_turn_or_id(api, chat):
    assert add_now(api)["status"] == "SUCCEEDED"
    [sent] = chat.requests
    assert (sent.headers["Authorization"], sent.body["model"]) == ("Bearer sk-secret", "small")
    assert sent.body["messages"][0]["content"].endswith("Keep diets.")
    assert "Be kind" not in str(sent.body)
    assert "alice" not in str(sent.body)


def test_adds_without_inference_and_other_projects_adds_call_no_model(api, chat, other_project):
    assert texts(add(api, "Hello", infer=False)["results"]) == ["Hello"]
    assert texts(add(Caller(other_project), "Likes tea")["results"]) == ["Likes tea"]
    assert (chat.requests, kept()) == ([], [])


def test_what_could_not_be_stored_is_refused_at_once(api, chat, project):
    add(Caller(project, read_only=True), status=403)
    add(api, "x" * 70_000, status=413)
    assert (kept(), Extraction.objects.count()) == ([], 0)


def test_only_the_messages_hold_personal_text_and_they_name_their_person(app_api, chat, project):
    add(app_api)
    chat.replies += ["alice eats no meat"] * 2
    about = set(SourceMessage.objects.values_list("project", "app_id", "person"))
    assert about == {(project.pk, "web", person_digest(project.pk, "web", "alice"))}
    work()
    rows = serializers.serialize("json", [*Extraction.objects.all(), *Call.objects.all(), *Event.objects.all()])
    assert not any(word in rows for word in ("alice", "meat", "sk-secret", "diets"))


def test_a_facts_pane_shows_the_messages_it_came_from(api, chat, support):
    chat.draws(("Lives in Lisbon", 1), ("Eats no fish", 2, 3))
    lisbon, fish = (support.get(url("memory", handle)).text for handle in handles(add_now(api)))
    assert "No &lt;b&gt;meat&lt;/b&gt; for me" in lisbon
    assert "Do you eat fish?" not in lisbon
    assert "Do you eat fish?" in fish


def test_a_fact_that_is_said_again_is_stored_once_with_both_messages(api, chat):
    for text in ("I am vegan", "Still vegan"):
        chat.draws(("Is vegan", 1))
        [result] = add_now(api, text)["results"]
    said, _ = sources.list_source_messages(COMMAND, agent_memories.get(COMMAND, result["id"]))
    assert (result["event"], [message.text for message in said]) == ("NOOP", ["I am vegan", "Still vegan"])


def test_a_malformed_reply_is_asked_for_again(api, chat):
    chat.replies.append("Sure! Here you go:")
    chat.draws(("Is vegetarian", 1))
    assert texts(add_now(api)["results"]) == ["Is vegetarian"]


def test_an_endpoint_that_refuses_the_options_is_asked_without_them(api, chat):
    chat.fail(400, times=2)
    assert texts(add_now(api, "Hi")["results"]) == ["Said: Hi"]
    assert sorted(chat.requests[-1].body) == ["messages", "model"]


@pytest.mark.parametrize(
    ("break_it", "cause"),
    [
        (lambda chat: chat.replies.extend(['{"facts": [{"text": "Is veg', None]), "list of facts"),
        (lambda chat: chat.fail(200, body={"choices": []}), "other than its API"),
        (lambda chat: chat.fail(401), "refused the stored key"),
        (lambda chat: chat.fail(404), "model's name"),
    ],
)
def test_with_no_instructions_a_lasting_failure_stores_the_turns_and_says_why(api, chat, project, break_it, cause):
    configuration.save_instructions(COMMAND, project, "")
    break_it(chat)
    added = add_now(api)
    assert (added["status"], texts(added["results"])) == ("SUCCEEDED", AS_THEY_ARE)
    for told in (added["message"], event(api, added)["error"], configuration.get_extractor(COMMAND, project).fault):
        assert cause in told


def test_a_queue_does_not_wait_again_for_an_endpoint_that_just_timed_out(api, chat, settings):
    settings.EXTRACTOR_SECONDS = 0.05
    chat.delay(60)
    add(api, "One")
    add(api, "Two")
    work()
    wait_for(lambda: chat.requests, "the fake to note the call that timed out")
    assert (len(chat.requests), api.everything()) == (1, [])
    assert list(Extraction.objects.values_list("state", "waits")) == [("running", 1)] * 2


def test_adds_that_were_queued_survive_turning_the_extractor_off(api, chat, project):
    configuration.save_instructions(COMMAND, project, "")
    added = add(api)
    configuration.save_extractor(COMMAND, project, configuration.ExtractorSettings())
    work()
    assert texts(event(api, added)["results"]) == AS_THEY_ARE


def test_a_long_conversation_goes_in_parts_and_resumes_after_a_crash(api, chat, monkeypatch):
    parts = [letter * jobs.WINDOW_BYTES for letter in "abc"]
    added, store = add(api, parts), edits.add_memories

    def crash_on_b(access, tenant, rows, **options):
        assert "bbb" not in rows[0]["memory"]
        return store(access, tenant, rows, **options)

    with monkeypatch.context() as patch:
        patch.setattr(edits, "add_memories", crash_on_b)
        work()
    assert event(api, added)["status"] == "PENDING"
    with time_machine.travel(timezone.now() + timedelta(days=2)):
        assert sources.prune_messages() == 0
        work()
    assert texts(event(api, added)["results"]) == [f"Said: {part}" for part in parts]
    assert [
        json.loads(sent.body["messages"][1]["content"])["messages"][0]["text"][0] for sent in chat.requests
    ] == list("abbc")


@pytest.mark.parametrize("sentence", ["I saw bird {}. ", "我看到了第{}只鸟。", "{}-"])
def test_a_long_message_goes_in_excerpts_that_each_have_the_instructions_and_the_speaker(api, chat, sentence):
    sentences = [sentence.format(number) for number in range(1_000, 2_500)]
    added = add_now(api, [{"role": "user", "name": "Maya", "content": "".join(sentences)}])
    sent = [json.loads(request.body["messages"][1]["content"])["messages"][0]["text"] for request in chat.requests]
    assert len(added["results"]) == len(sent) > 1
    assert all(len(text.encode()) <= jobs.WINDOW_BYTES and text.startswith("Maya: ") for text in sent)
    assert "".join(text.rpartition(" […] ")[2] for text in sent) == f"Maya: {''.join(sentences)}" == kept()[0]


def test_an_add_and_the_settings_say_that_the_projects_instructions_need_an_extractor(api, project, sign_in):
    assert "Not applied" not in add(api, "Hi")["message"]
    configuration.save_instructions(COMMAND, project, "No health.")
    assert "Not applied: `custom_instructions`. This project has no extractor" in add(api, "Hello")["message"]
    assert "The instructions below need a model" in sign_in("admin", project).get(url("extractor")).text


def test_a_revoked_keys_queued_add_fails(api, app_api, chat):
    added = add(app_api)
    revoke_key(COMMAND, app_api.key)
    work()
    failed = event(api, added)
    assert (failed["status"], api.everything(), chat.requests) == ("FAILED", [], [])
    assert "revoked" in failed["error"]


def test_no_fact_is_stored_of_messages_erased_while_the_model_thought(api, chat, monkeypatch):
    added, ask = add(api), endpoint.extract_facts
    monkeypatch.setattr(endpoint, "extract_facts", lambda *args: SourceMessage.objects.all().delete() and ask(*args))
    work()
    assert (event(api, added)["status"], api.everything()) == ("FAILED", [])


def test_messages_sent_under_an_alias_are_the_main_persons(api, chat, project):
    MemoryFactory(tenant=project)
    aliases.link_alias(COMMAND, alice := person_digest(project.pk, None, "alice"), "discord:1")
    add(api, "Hi", user_id="discord:1")
    assert SourceMessage.objects.get().person == alice


def test_nothing_is_kept_or_sent_of_someone_who_asked_not_to_be_remembered(api, chat, project):
    MemoryFactory(tenant=project)
    stop_remembering([Person.objects.get()])
    assert add_now(api, status=409)["code"] == "not_remembered"
    assert (kept(), chat.requests) == ([], [])


def test_a_key_that_expires_in_the_queue_loses_no_message(api, chat):
    add(api, "Hi")
    Key.objects.update(expires_at=timezone.now())
    work()
    assert Extraction.objects.get().state == "done"


def test_a_message_goes_when_its_last_fact_is_deleted_for_good(api, chat):
    chat.draws(("Is vegetarian", 1, 2), ("Lives in Lisbon", 1))
    diet, home = handles(add_now(api, ["No meat here in Lisbon", "Nor fish"]))
    for handle in (diet, home):
        trash.delete_memory(COMMAND, handle)
    assert kept() == ["No meat here in Lisbon", "Nor fish"]
    trash.purge_memory(COMMAND, diet)
    assert kept() == ["No meat here in Lisbon"]
    trash.purge_memory(COMMAND, home)
    assert kept() == []


def test_a_message_with_no_fact_goes_after_a_day_and_the_others_outlive_their_job(api, chat):
    chat.draws(("Is vegan", 2))
    add_now(api, ["Hello", "I am vegan"])
    assert sources.prune_messages() == 0
    with time_machine.travel(timezone.now() + sources.UNUSED_LIFETIME):
        assert sources.prune_messages() == 1
    with time_machine.travel(timezone.now() + events.LIFETIME):
        sources.prune_messages()
    assert (kept(), SourceMessage.objects.get().fields, Extraction.objects.count()) == (["I am vegan"], None, 0)
