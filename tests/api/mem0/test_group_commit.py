"""Adds that arrive together share a transaction, and must come out as if one had followed another."""

from functools import partial

import pytest

from memadmin.agents import events
from memadmin.agents.models import Call
from memadmin.memories.write import commit
from memadmin.trail import chains
from memadmin.trail.models import Event
from tests.api.caller import Caller
from tests.core.group_commit import together

pytestmark = pytest.mark.django_db(transaction=True)


def add_together(*adds):
    calls = (
        partial(api.send, "POST", "/v3/memories/add/", {"messages": text, "user_id": user_id})
        for api, user_id, text in adds
    )
    return together(commit._adds, *calls)


def test_each_add_gets_its_own_answer_receipt_and_event(app, app_api):
    adds = [(app_api, f"person-{n}", f"Likes tea number {n}") for n in range(4)]
    answers = [response.json() for response in add_together(*adds)]
    for (_, _, text), answer in zip(adds, answers, strict=True):
        assert [result["memory"] for result in answer["results"]] == [text]
        assert [each["memory"] for each in app_api.get(f"/v1/event/{answer['event_id']}/")["results"]] == [text]
    added = Event.objects.filter(action="memory.added")
    assert [(len(event.people), len(event.memories)) for event in added] == [(1, 1)] * 4
    assert len({event.people[0] for event in added}) == 4
    assert not chains.verify_chain(app.chain).fault


def test_the_same_text_twice_is_stored_once(app_api):
    first, second = (each.json()["results"] for each in add_together(*[(app_api, "alice", "Likes tea")] * 2))
    assert first[0]["id"] == second[0]["id"]
    assert app_api.everything() == ["Likes tea"]
    assert Event.objects.filter(action="memory.added").count() == 1


def test_two_keys_keep_their_own_tenants_and_names(app, other_app):
    web, kiosk = Caller(app), Caller(other_app)
    add_together((web, "alice", "Likes tea"), (kiosk, "alice", "Likes coffee"))
    assert (web.everything(), kiosk.everything()) == (["Likes tea"], ["Likes coffee"])
    added = Event.objects.filter(action="memory.added")
    assert {event.chain_id for event in added} == {app.chain, other_app.chain}
    assert len({event.actor for event in added}) == 2


def test_an_add_whose_receipt_fails_stores_nothing_and_spares_the_others(app, app_api, monkeypatch):
    def record_add(call, tenant, outcomes, usual=events.record_add):
        usual(call, tenant, outcomes)
        if outcomes[0].memory.user_id == "bob":
            raise RuntimeError

    monkeypatch.setattr(events, "record_add", record_add)
    answers = add_together(*((app_api, name, f"{name} likes tea") for name in ("alice", "bob", "carol")))
    assert [answer.status_code for answer in answers] == [200, 500, 200]
    assert app_api.everything() == ["alice likes tea", "carol likes tea"]
    assert Call.objects.count() == Event.objects.filter(action="memory.added").count() == 2
    assert not chains.verify_chain(app.chain).fault
