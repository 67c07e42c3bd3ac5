import uuid

import pytest
import time_machine
from django.utils import timezone

from memadmin.agents import events
from tests.api.caller import texts


@pytest.fixture
def path(api):
    return f"/v1/event/{api.post('/v3/memories/add/', {'messages': 'Likes tea', 'user_id': 'alice'})['event_id']}/"


def test_an_adds_event_has_succeeded_and_holds_its_memories(api, path):
    event = api.get(path)
    assert (event["event_type"], event["status"], texts(event["results"])) == ("ADD", "SUCCEEDED", ["Likes tea"])
    assert event["results"][0]["data"] == {"memory": "Likes tea"}


def test_events_are_listed_newest_first_and_keep_no_deleted_text(api, path):
    deleted = api.delete("/v1/memories/?user_id=alice")
    last, first = api.get("/v1/events/")["results"]
    assert (last["id"], last["event_type"], last["metadata"]) == (deleted["event_id"], "DELETE_ALL", {"count": 1})
    assert (first["event_type"], first["results"]) == ("ADD", [])


@pytest.mark.parametrize("event_id", ["nonsense", uuid.UUID(int=1)])
def test_an_unknown_event_is_a_404(api, event_id):
    api.get(f"/v1/event/{event_id}/", 404)


def test_events_are_pruned_after_their_lifetime(api, path):
    assert events.prune_events() == 0
    with time_machine.travel(timezone.now() + events.LIFETIME):
        assert events.prune_events() == 1
    api.get(path, 404)
