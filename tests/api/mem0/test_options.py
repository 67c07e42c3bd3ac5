"""What no single row of the table of options shows: unknown names, privacy filters, attachments and linked deletes."""

import re

import pytest

from memadmin.agents.models import Agent, Usage
from memadmin.api.errors import NOTICE_HEADER
from memadmin.core.access import COMMAND
from memadmin.insights.review import rules
from memadmin.memories.models import Feedback, Trashed
from memadmin.memories.write import edits
from memadmin.people import legal_holds
from memadmin.trail.models import Event
from tests.api.caller import texts
from tests.factories import MemoryFactory
from tests.fakes.service import ALWAYS
from tests.pages import url

ADD, SEARCH = "/v3/memories/add/", "/v3/memories/search/"
SAID = {"messages": "I have asthma", "user_id": "alice"}
ALICE = {"user_id": "alice"}
PHOTO = "https://example.com/cat.png"


def image(url):
    return {"type": "image_url", "image_url": {"url": url}}


def showing(*parts):
    return {"messages": [{"role": "user", "content": list(parts)}], **ALICE}


@pytest.mark.parametrize("name", ["exclude", "Excludes", "customInstructions", "custom_instruction", "imutable"])
def test_a_misspelled_option_is_refused(api, name):
    refusal = api.post(ADD, {**SAID, name: "health"}, 400)
    assert (refusal["code"], f"`{name}`" in refusal["detail"], api.everything()) == ("unknown_option", True, [])


def test_an_option_that_mem0_lacks_too_is_reported_without_its_value(api):
    response = api.send("POST", ADD, {**SAID, "apiKey": "secret", "unset": None, "line\nbreak é": 1})
    notice = "Not applied: `apiKey`, (its name is not shown). This route has no such option."
    assert (response[NOTICE_HEADER], response.json()["message"]) == (notice, f"Memories added: 1. {notice}")


def test_neutral_values_narrow_and_refuse_nothing(api):
    api.add("Likes tea", **ALICE, infer=False, excludes=" ", custom_categories={}, temporal_reasoning=False)
    neutral = {"categories": [], "fields": [], "rerank": False, "only_metadata_based_search": False, "keywords": ""}
    assert api.found("tea", ALICE, **neutral, filter_memories=False) == ["Likes tea"]


@pytest.mark.usefixtures("any_backend")
@pytest.mark.parametrize("more", [{}, {"deduced_memories": ["Has asthma"]}])
@pytest.mark.parametrize("name", ["includes", "excludes"])
def test_a_filter_is_refused_where_infer_is_false(api, name, more):
    refusal = api.post(ADD, {**SAID, **more, "infer": False, name: "health"}, 400)
    assert ("leave it out" in refusal["detail"], api.everything()) == (True, [])


def test_a_filter_is_refused_where_the_server_cannot_extract_for_an_app(api, app_api, project, connect, mem0_server):
    connect(project, mem0_server)
    for caller, ids in ((app_api, {}), (api, {"app_id": "web"}), (api, {"filters": {"app_id": "web"}})):
        assert "project's key" in caller.post(ADD, {**SAID, **ids, "excludes": "health"}, 400)["detail"]
    assert mem0_server.requests == []


def test_an_action_goes_through_the_same_table(api):
    path = "/agent/v1/actions/MEM0_ADD_MEMORIES"
    message = {**ALICE, "content": {"text": "I have asthma", "args": {"excludes": "health"}}}
    assert "set one up" in api.post(path, message, 400)["detail"]
    message["content"]["args"] = {"custom_instructions": "Keep diets."}
    assert "stored as they are" in api.send("POST", path, message)[NOTICE_HEADER]


def test_the_answer_and_the_agents_page_say_that_messages_were_stored_as_they_are(api, project, sign_in):
    openclaw = {"source": "OPENCLAW", "custom_instructions": "Keep diets.", "custom_categories": [{"diet": "Food"}]}
    added = api.post(ADD, {**SAID, **openclaw})
    notice = "This project has no extractor, so messages are stored as they are."
    assert (added["status"], notice in added["message"], api.everything()) == ("SUCCEEDED", True, ["I have asthma"])
    page = sign_in("admin", project).get(url("agent", Agent.objects.get().pk))
    assert (notice in page.text, "<code>custom_instructions</code>" in page.text) == (True, True)
    assert (page.context["refusals"], page.context["summary"].refused_lately) == ([], False)
    assert (Usage.objects.get().errors, "Keep diets" in page.text) == (0, False)


@pytest.mark.parametrize(
    ("part", "sent"),
    [
        ({"type": "image_url", "image_url": {"url": PHOTO, "detail": "low"}}, image(PHOTO)),
        ({"type": "input_image", "image_url": PHOTO}, image(PHOTO)),
        ({"type": "image", "source": {"type": "url", "url": PHOTO}}, image(PHOTO)),
        ({"inlineData": {"mimeType": "image/png", "data": "aGk="}}, image("data:image/png;base64,aGk=")),
        (
            {"type": "document", "source": {"type": "base64", "media_type": "application/pdf", "data": "aGk="}},
            {"type": "pdf_url", "pdf_url": {"url": "aGk="}},
        ),
    ],
)
def test_an_attachment_reaches_the_platform_with_or_without_words(api, project, connect, platform, part, sent):
    connect(project, platform)
    api.post(ADD, showing({"type": "text", "text": "My cat"}, part))
    api.post(ADD, showing(part))
    bodies = [request.body for request in platform.sent("POST", platform.ADDING)]
    assert [[message["content"] for message in body["messages"]] for body in bodies] == [["My cat", sent], [sent]]


@pytest.mark.parametrize("part", [{"type": "input_audio"}, image("\ud83d"), image(7), {"type": "pdf_url"}])
def test_an_attachment_that_cannot_be_sent_is_reported_and_the_words_go_on(api, project, connect, platform, part):
    connect(project, platform)
    added = api.post(ADD, showing({"type": "text", "text": "My cat"}, part))
    assert ("not sent to Mem0" in added["message"], platform.texts()) == (True, ["My cat"])


def test_no_attachment_gets_past_the_rules_on_sensitive_data(api, project, connect, platform):
    connect(project, platform)
    rules.set_rules(COMMAND, project, {"card": "refuse"})
    added = api.post(ADD, showing({"type": "text", "text": "My card"}, image(PHOTO)))
    assert ("cannot check them" in added["message"], PHOTO in str(platform.requests)) == (True, False)


@pytest.fixture
def homes(any_backend, app, other_app):
    """Oslo replaced Turin, which replaced Lyon. Another app's memory and Bob's claim to have been replaced too."""
    oslo = MemoryFactory(tenant=app, memory="Oslo")
    turin = MemoryFactory(tenant=app, memory="Turin", lifecycle_state="superseded", replaced_by=oslo.id)
    MemoryFactory(tenant=app, memory="Lyon", lifecycle_state="merged", replaced_by=turin.id)
    MemoryFactory(tenant=other_app, memory="Theirs", replaced_by=oslo.id)
    MemoryFactory(tenant=app, memory="Bob's", user_id="bob", replaced_by=oslo.id)
    return oslo, turin


def test_answers_say_which_memory_replaced_which(app_api, homes):
    oslo, turin = (app_api.get(f"/v1/memories/{memory.id}/") for memory in homes)
    assert (oslo["lifecycle_state"], oslo["replaced_by"]) == ("active", None)
    assert (turin["lifecycle_state"], turin["replaced_by"]) == ("superseded", oslo["id"])
    assert texts(app_api.post(SEARCH, {"query": "home", "filters": ALICE, "latest_only": True})["results"]) == ["Oslo"]


def test_a_linked_delete_trashes_and_audits_the_chain_and_nobody_elses(api, homes):
    assert api.delete(f"/v1/memories/{homes[0].id}/?delete_linked=true")["cascade_count"] == 2
    assert api.listed({"user_id": "*"}, include_merged=True) == ["Bob's", "Theirs"]
    assert sorted(row.memory.text for row in Trashed.objects.all()) == ["Lyon", "Oslo", "Turin"]
    audited = Event.objects.filter(action="memory.deleted", outcome="done")
    assert {handle for event in audited for handle in event.memories} == {row.handle for row in Trashed.objects.all()}


def test_a_lock_anywhere_in_the_chain_stops_a_linked_delete_whole(api, homes):
    oslo, turin = homes
    edits.set_locked(COMMAND, turin.handle, locked=True)
    assert api.delete(f"/v1/memories/{oslo.id}/?delete_linked=true", status=409)["code"] == "locked"
    assert not Trashed.objects.exists()


def test_a_linked_delete_leaves_a_held_persons_chain_in_the_trash(api, app, homes):
    legal_holds.place_on_id(COMMAND, app, "alice", reference="CASE-1")
    api.delete(f"/v1/memories/{homes[0].id}/?delete_linked=true")
    trashed = [row.memory for row in Trashed.objects.all()]
    assert (len(trashed), legal_holds.exclude_held(trashed)) == (3, [])


def test_feedback_that_mem0_fails_to_take_says_that_it_was_kept(api, project, connect, platform):
    connect(project, platform)
    rating = {"memory_id": api.add("Likes tea", infer=False, **ALICE), "feedback": "NEGATIVE"}
    platform.fail(500, path="feedback", times=ALWAYS)
    assert "recorded here, but Mem0 may not have it" in api.post("/v1/feedback/", rating, 502)["detail"]
    platform.mend()
    api.post("/v1/feedback/", rating)
    assert (Feedback.objects.get().rating, len(platform.feedback)) == ("NEGATIVE", 1)


def test_one_configuration_serves_both_an_add_and_a_search_as_vercels_provider_sends_it(api):
    config = {**ALICE, "mem0ApiKey": api.key, "host": "https://memory.example.com", "version": "v2"}
    config |= {"top_k": 3, "threshold": 0, "rerank": True, "infer": True, "async_mode": True}
    added = api.send("POST", "/v1/memories/", {"messages": "Likes tea", **config})
    found = api.send("POST", "/v2/memories/search/", {"query": "tea", **config})
    assert (texts(found.json()), NOTICE_HEADER in added) == (["Likes tea"], False)
    assert re.findall("`(.+?)`", found[NOTICE_HEADER]) == ["rerank"]  # Until an operator turns it on.


def test_a_privacy_filter_on_a_search_is_refused_unless_it_is_blank(api):
    search = {"query": "tea", "filters": ALICE}
    assert api.post(SEARCH, {**search, "excludes": "health"}, 400)["code"] == "unknown_option"
    assert api.post(SEARCH, {**search, "includes": "", "excludes": None}) == {"results": []}


def test_the_javascript_client_is_told_how_to_send_a_deletes_metadata(api):
    refused = api.delete("/v1/memories/?user_id=alice&metadata=[object Object]", status=400)
    assert "JSON.stringify" in refused["detail"]
