"""Tenants and people stay apart, whatever Mem0 returns and whatever was written to it directly."""

import json
from dataclasses import replace

import pytest

from memadmin.backends.contract import Add, Count, Remove, Replace, Status
from memadmin.backends.filters import EVERYTHING, Field, equals
from memadmin.core.errors import Invalid
from tests.backends.memories import found, listed, make, put, write


def test_rows_of_other_apps_and_people_are_dropped(mem0, store_on):
    ours = mem0.seed("Our tea", app_id="web")
    mem0.seed("Kiosk tea", app_id="kiosk")
    mem0.seed("Project tea")
    mem0.seed("Bob's tea", app_id="web", user_id="bob")
    mem0.leaky = True
    store, alice = store_on(mem0, "web"), equals(Field.USER_ID, "alice")
    assert (listed(store, alice), found(store, "tea", alice)) == ({"Our tea"}, ["Our tea"])
    assert ([key for _, key in store.keys(alice)], store.count(EVERYTHING)) == ([ours["id"]], Count(2))


def test_an_answer_about_another_memory_is_dropped(mem0, store_on):
    ours, theirs = mem0.seed("Ours"), mem0.seed("Theirs")
    [memory] = store_on(mem0).get([ours["id"]])
    mem0.fail(200, body=theirs)
    mem0.fail(200, body=mem0.history[theirs["id"]])
    assert (store_on(mem0).get([ours["id"]]), store_on(mem0).history(memory)) == ([], [])


def test_ownership_is_read_afresh_before_a_write(mem0, store_on):
    [theirs] = put(store_on(mem0), make("Theirs", app_id="kiosk"))
    claimed = replace(theirs, app_id="web")
    outcomes = write(store_on(mem0, "web"), Remove(claimed), Replace(claimed, replace(claimed, text="Mine")))
    assert [outcome.status for outcome in outcomes] == [Status.STALE, Status.STALE]
    assert store_on(mem0, "web").history(theirs) == mem0.sent("DELETE") == mem0.sent("PUT") == []


def test_the_same_text_in_another_app_is_another_memory(mem0, store_on):
    outcomes = write(store_on(mem0), *(Add(make(app_id=app), once=True) for app in ("web", "kiosk", None)))
    assert [(each.status, each.memory.app_id) for each in outcomes] == [
        (Status.DONE, a) for a in ("web", "kiosk", None)
    ]


@pytest.mark.parametrize("name", ["memadmin", "memadmin_app", "memadmin_subject", "memadmin_id"])
def test_a_caller_cannot_set_a_reserved_metadata_key(mem0, store_on, name):
    [memory] = put(store_on(mem0), make(app_id="web"))
    mem0.requests.clear()
    for change in (Add(make(metadata={name: "kiosk"})), Replace(memory, replace(memory, metadata={name: "kiosk"}))):
        with pytest.raises(Invalid, match=f"`{name}` is reserved"):
            write(store_on(mem0), Add(make("Harmless")), change)
    assert (mem0.requests, memory.metadata) == ([], {})


@pytest.mark.parametrize(
    "carried",
    [
        "{",
        "[1]",
        7,
        json.dumps({"app_id": "web", "user_id": "bob"}),
        json.dumps({"namespace": "n", "memory": None}),
        json.dumps({"memory": "Something else"}),
        json.dumps({"tags": 3, "created_at": "never"}),
    ],
)
def test_junk_under_the_reserved_key_changes_neither_owner_nor_text(mem0, store_on, carried):
    row = mem0.seed("Likes tea", user_id="alice", run_id="r1", metadata={"memadmin": carried})
    [memory] = store_on(mem0).get([row["id"]])
    assert (memory.text, memory.user_id, memory.app_id, memory.namespace) == ("Likes tea", "alice", None, None)


@pytest.mark.parametrize("key", ["*", "", "search", "../entities", "a?user_id=*"])
def test_an_id_that_is_not_mem0s_is_never_sent(mem0, store_on, key):
    assert store_on(mem0).get([key]) == []
    assert write(store_on(mem0), Remove(replace(make(), key=key)))[0].status is Status.STALE
    assert mem0.requests == []


def test_a_person_called_star_is_only_that_person(mem0, store_on):
    mem0.seed("Alice's")
    mem0.seed("Star's", user_id="*")
    store = store_on(mem0)
    write(store, *(Remove(memory) for some in store.walk(equals(Field.USER_ID, "*")) for memory in some))
    assert mem0.texts() == ["Alice's"]


@pytest.mark.parametrize("newest_first", [False, True])
def test_history_is_in_order_even_with_null_times(mem0, store_on, newest_first):
    store = store_on(mem0)
    [memory] = put(store, "One")
    for text in ("Two", "Three"):
        memory = write(store, Replace(memory, replace(memory, text=text)))[0].memory
    write(store, Remove(memory))
    mem0.history[memory.key][1] |= {"created_at": None, "updated_at": None}
    if newest_first:
        mem0.history[memory.key].reverse()
    entries = store.history(memory)
    assert ([entry.new_text for entry in entries], entries[1].at) == (["One", "Two", "Three", None], None)


def test_a_memory_with_null_fields_is_still_listed(mem0, store_on):
    mem0.seed("Likes tea", updated_at=None)
    [memory] = store_on(mem0).page(EVERYTHING, limit=5).memories
    assert (memory.updated_at, memory.metadata, memory.categories) == (memory.created_at, {}, ())
