"""What a repeat brings is applied, or the answer says why not."""

from datetime import timedelta

import pytest
import time_machine
from django.utils import timezone

from memadmin.core import limits
from memadmin.core.access import COMMAND
from memadmin.memories.models import Revision
from memadmin.memories.write import edits
from memadmin.trail.models import Event
from tests.api.mem0.repeats.steps import LYON, TURIN, WRIST, correct, newest_first, only, say, told
from tests.factories import MemoryFactory
from tests.insights.review.steps import memory
from tests.pages import toast, url


def test_a_repeat_gives_its_expiry_metadata_and_categories_to_the_memory(any_backend, api):
    first = say(api, WRIST, expiration_date="2990-01-01", metadata={"side": "left", "pain": 3}, categories=["health"])

    again = say(api, WRIST, expiration_date="2991-01-01", metadata={"pain": 5, "cast": True}, categories=["sport"])

    assert (told(again), again["message"]) == (["UPDATE"], "Memories added: 0. Memories updated: 1.")
    assert told(api.get(f"/v1/event/{again['event_id']}/")) == ["UPDATE"]
    item = only(api)
    assert (item["id"], item["expiration_date"]) == (first["results"][0]["id"], "2991-01-01")
    assert (item["metadata"], item["categories"]) == ({"side": "left", "pain": 5, "cast": True}, ["health", "sport"])
    changed = ["categories", "created_at", "expiration_date", "metadata"]
    assert sorted(Revision.objects.get(action="memory.updated").after) == changed
    assert Event.objects.get(action="memory.updated", outcome="done").details["fields"] == changed


@pytest.mark.parametrize("expiry", [None, "2980-01-01"])
def test_the_latest_word_on_expiry_stands(any_backend, api, expiry):
    say(api, WRIST, expiration_date="2990-01-01")
    assert told(say(api, WRIST, expiration_date=expiry)) == ["UPDATE"]
    assert only(api)["expiration_date"] == expiry


@pytest.mark.parametrize("fields", [{}, {"timestamp": 1743429900}, {"immutable": True}])
def test_a_retried_request_changes_nothing(any_backend, api, fields):
    fields = fields | {"metadata": {"a": 1}, "expiration_date": "2990-01-01"}
    say(api, "Has a cat")
    say(api, LYON, TURIN, WRIST, **fields)
    before = api.post("/v2/memories/", {"filters": {"user_id": "alice"}})

    assert told(say(api, LYON, TURIN, WRIST, **fields)) == ["NOOP"] * 3

    assert api.post("/v2/memories/", {"filters": {"user_id": "alice"}}) == before
    assert not Event.objects.filter(action="memory.updated").exists()


def test_a_retried_repeat_changes_nothing_more(any_backend, api):
    say(api, WRIST)
    assert [told(say(api, WRIST, metadata={"a": 1})) for _ in range(2)] == [["UPDATE"], ["NOOP"]]


def test_a_later_timestamp_dates_the_memory(any_backend, api):
    say(api, WRIST, timestamp="2025-03-01T10:00:00Z")
    assert told(say(api, WRIST, timestamp="2025-03-01T10:00:05Z")) == ["UPDATE"]
    assert only(api)["created_at"] == "2025-03-01T10:00:05Z"


def test_a_backdated_repeat_only_fills_gaps(any_backend, api):
    say(api, WRIST, metadata={"pain": 5}, expiration_date="2990-01-01")
    before = only(api)

    again = say(api, WRIST, metadata={"pain": 3, "side": "left"}, timestamp="2025-03-01T10:00:00Z")

    assert told(again) == told(api.get(f"/v1/event/{again['event_id']}/")) == ["UPDATE backdated"]
    assert only(api) | {"updated_at": ""} == before | {"updated_at": "", "metadata": {"pain": 5, "side": "left"}}


def test_a_repeat_cannot_make_a_memory_immutable(any_backend, api):
    say(api, WRIST)
    assert told(say(api, WRIST, immutable=True, metadata={"a": 1})) == ["UPDATE stays_mutable"]
    assert (only(api)["immutable"], only(api)["metadata"]) == (False, {"a": 1})


@pytest.mark.parametrize("why", ["immutable", "locked"])
def test_a_memory_that_may_not_change_says_so_and_spares_the_rest_of_the_add(any_backend, api, why):
    say(api, WRIST, immutable=why == "immutable")
    edits.set_locked(COMMAND, memory(WRIST).handle, locked=why == "locked")
    before = memory(WRIST)

    again = say(api, WRIST, LYON, metadata={"a": 1})

    assert told(again) == [f"NOOP {why}", "ADD"]
    assert why in again["results"][0]["not_applied"][0]["message"]
    assert memory(WRIST) == before


def test_what_staff_corrected_stays(any_backend, api):
    sent = {"metadata": {"side": "left", "cause": "fight", "pain": 3}, "categories": ["health", "crime"]}
    say(api, WRIST, **sent)
    correct(WRIST, metadata={"side": "right", "pain": 3}, categories=["health"], expiration_date="2990-01-01")

    assert told(say(api, WRIST, **sent)) == ["NOOP corrected"]
    assert told(say(api, WRIST, metadata={"side": "left", "pain": 4})) == ["UPDATE corrected"]

    item = only(api)
    assert (item["metadata"], item["categories"]) == ({"side": "right", "pain": 4}, ["health"])
    assert item["expiration_date"] == "2990-01-01"


def test_metadata_that_would_outgrow_the_limit_is_left_out(api):
    half = "x" * (limits.JSON_BYTES // 2)
    say(api, WRIST, metadata={"a": half})
    assert told(say(api, WRIST, metadata={"b": half}, expiration_date="2990-01-01")) == ["UPDATE too_large"]
    assert (list(only(api)["metadata"]), only(api)["expiration_date"]) == (["a"], "2990-01-01")


def test_the_text_of_an_expired_memory_is_served_again(any_backend, api):
    say(api, WRIST, expiration_date="2020-01-01")
    assert told(say(api, WRIST)) in (["ADD"], ["UPDATE"])
    assert newest_first(api) == [WRIST]


def test_an_expired_memory_that_mem0_cannot_renew_refuses_the_add(api, project, platform, connect):
    connect(project, platform)
    say(api, WRIST, expiration_date="2020-01-01", immutable=True)
    assert say(api, WRIST, status=409)["code"] == "expired_twin"


def test_a_memory_that_mem0_has_superseded_says_so(api, project, platform, connect):
    connect(project, platform)
    platform.seed(LYON, user_id="alice", lifecycle_state="superseded")
    assert told(say(api, LYON, metadata={"a": 1})) == ["UPDATE superseded"]


def test_the_same_words_a_day_later_are_no_retry(any_backend, api):
    say(api, WRIST)
    tomorrow = timezone.now() + timedelta(days=1)
    with time_machine.travel(tomorrow):
        assert told(say(api, WRIST)) == ["UPDATE"]
    assert memory(WRIST).created_at >= tomorrow


def test_the_text_of_a_superseded_memory_is_new_to_the_built_in_store(api, project):
    MemoryFactory(tenant=project, memory=LYON, lifecycle_state="superseded")
    assert told(say(api, LYON)) == ["ADD"]


def test_staff_are_told_what_their_repeat_did(api, project, support):
    def add(text):
        form = {"tenant": project.path, "memory": text, "user_id": "alice", "tags": "home"}
        return str(toast(support.post(url("add_memory"), form, follow=True)))

    say(api, LYON, immutable=True)
    say(api, TURIN, WRIST)
    assert add(TURIN) == "That was already remembered, so the stored memory was updated."
    assert memory(TURIN).tags == ("home",)
    assert add(LYON) == "That is already remembered. The stored memory is immutable, so it was not changed."
