"""A failure at Mem0 is told as one, and never looks like an empty result or a success."""

from dataclasses import replace

import pytest

from memadmin.backends.contract import Add, Count, Remove, Replace, Search, Status
from memadmin.backends.filters import EVERYTHING
from memadmin.core.errors import Unavailable
from tests.backends.memories import listed, make, put, write
from tests.fakes import ALWAYS

READS = [
    lambda store, memory: store.get([memory.key]),
    lambda store, memory: store.page(EVERYTHING, limit=5),
    lambda store, memory: store.count(EVERYTHING),
    lambda store, memory: list(store.walk(EVERYTHING)),
    lambda store, memory: store.search(EVERYTHING, Search("tea", 5)),
    lambda store, memory: store.history(memory),
]


@pytest.mark.parametrize(
    ("status", "body", "said"),
    [
        (401, None, "refused the stored key"),
        (403, None, "does not let the stored key"),
        (429, None, "rate limit"),
        (429, {"detail": "Usage quota exceeded"}, "says that the quota is spent"),
        (500, None, "outage"),
        (200, b"<html>Welcome</html>", "other than its API"),
        (404, b"<html>No such site</html>", "other than its API"),
        (200, {"unexpected": 1}, "other than its API"),
        (200, [7], "other than its API"),
    ],
)
def test_every_read_names_the_failure(mem0, store_on, status, body, said):
    store = store_on(mem0, brief=True)
    [memory] = put(store, "Likes tea")
    mem0.fail(status, body=body, times=ALWAYS)
    for read in READS:
        with pytest.raises(Unavailable, match=said):
            read(store, memory)


def test_a_wrong_key_is_refused(mem0, store_on):
    store = store_on(mem0)
    mem0.key = "another"
    with pytest.raises(Unavailable, match="key"):
        store.client.ping()


def test_a_store_recovers_once_mem0_does(mem0, store_on):
    store = store_on(mem0, brief=True)
    mem0.seed("Likes tea")
    mem0.fail(500)
    with pytest.raises(Unavailable):
        listed(store)
    assert (listed(store), store.count(EVERYTHING), store.cut_short) == ({"Likes tea"}, Count(1), False)


def test_a_delete_that_is_always_refused_fails_and_the_memory_stays(mem0, store_on):
    [memory] = put(store_on(mem0), "Likes tea")
    mem0.fail(429, method="DELETE", times=ALWAYS)
    with pytest.raises(Unavailable) as failure:
        write(store_on(mem0), Remove(memory))
    assert (failure.value.in_doubt, mem0.texts()) == (False, ["Likes tea"])


def test_a_delete_whose_answer_is_lost_is_repeated_and_confirmed(mem0, store_on):
    [memory] = put(store_on(mem0), "Likes tea")
    mem0.drop(method="DELETE", done=True)
    assert (write(store_on(mem0), Remove(memory))[0].status, mem0.texts()) == (Status.DONE, [])


def test_an_add_whose_answer_is_lost_is_in_doubt_and_is_found_the_next_time(mem0, store_on):
    change = Add(make())
    mem0.drop(method="POST", path=mem0.ADDING, done=True)
    with pytest.raises(Unavailable) as failure:
        write(store_on(mem0), change)
    assert failure.value.in_doubt
    assert write(store_on(mem0), change)[0].status is Status.EXISTS
    assert len(mem0.sent("POST", mem0.ADDING)) == 1


def test_an_add_that_met_the_rate_limit_is_repeated(mem0, store_on):
    mem0.fail(429, method="POST", path=mem0.ADDING)
    put(store_on(mem0), "Likes tea")
    assert mem0.texts() == ["Likes tea"]


def test_an_add_that_mem0_took_but_did_not_store_is_no_success(mem0, store_on):
    mem0.fail(200, body={"status": "SUCCEEDED", "results": []}, method="POST", path=mem0.ADDING)
    with pytest.raises(Unavailable, match="does not show it"):
        put(store_on(mem0), "Likes tea")


@pytest.mark.parametrize("change", [{"text": "Likes coffee"}, {"categories": ("food",)}, {"metadata": {"k": 1}}])
def test_an_edit_that_mem0_took_but_did_not_make_is_no_success(mem0, store_on, change):
    [memory] = put(store_on(mem0), "Likes tea")
    mem0.fail(200, body={"message": "Updated."}, method="PUT")
    with pytest.raises(Unavailable, match="does not show it"):
        write(store_on(mem0), Replace(memory, replace(memory, **change)))


def test_a_write_that_cannot_be_read_back_is_in_doubt(mem0, store_on):
    [memory] = put(store_on(mem0), "Likes tea")
    mem0.fail(429, method="GET", after=1, times=ALWAYS)
    with pytest.raises(Unavailable) as failure:
        write(store_on(mem0), Remove(memory))
    assert failure.value.in_doubt
