import pytest

BATCH = "/v1/batch/"


@pytest.fixture
def ids(api):
    return [api.add(text, user_id="alice", metadata={"kept": True}) for text in "abc"]


def test_a_batch_changes_what_each_item_sends(api, ids):
    api.put(BATCH, {"memories": [{"memory_id": ids[0], "text": "x"}, {"memory_id": ids[1], "metadata": {"n": 1}}]})
    assert api.listed({"user_id": "alice", "metadata": {"kept": True}}) == ["c", "x"]
    assert api.listed({"user_id": "alice", "metadata": {"n": 1}}) == ["b"]


def test_a_batch_deletes_each_memory_once(api, ids):
    answer = api.delete(BATCH, {"memories": [{"memory_id": ids[0]}, {"memory_id": ids[0]}, ids[1]]})
    assert (answer, api.everything()) == ({"message": "Memories deleted: 2."}, ["c"])


def test_one_missing_memory_stops_the_whole_batch(api, ids):
    named = [ids[0], "unknown"]
    assert "item 2" in api.put(BATCH, {"memories": [{"memory_id": each, "text": "x"} for each in named]}, 404)["detail"]
    assert "item 2" in api.delete(BATCH, {"memories": named}, 404)["detail"]
    assert api.everything() == ["a", "b", "c"]


def test_one_refused_change_stops_the_whole_batch(api, ids):
    named = [ids[0], api.add("d", user_id="alice", immutable=True)]
    api.put(BATCH, {"memories": [{"memory_id": each, "text": "x"} for each in named]}, 409)
    assert api.everything() == ["a", "b", "c", "d"]


@pytest.mark.parametrize("method", ["PUT", "DELETE"])
@pytest.mark.parametrize(
    ("memories", "says"),
    [
        ([], "at least one"),
        (None, "`memories`"),
        ([{}], "`memories[0].memory_id`"),
        ([7], "object"),
        ([{}] * 1001, "1,000"),
    ],
)
def test_a_bad_batch_names_its_fault(api, method, memories, says):
    assert says in api.call(method, BATCH, {"memories": memories}, 400)["detail"]
