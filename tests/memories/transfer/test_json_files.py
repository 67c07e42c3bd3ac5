import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memadmin.core import limits
from memadmin.core.errors import Invalid, TooLarge
from memadmin.memories.transfer import json_files
from tests.memories.transfer.test_csv_files import memories, read
from tests.memories.transfer.test_jsonl import json_values, texts

TEA = {"id": "m1", "memory": "Likes tea", "user_id": "alice", "created_at": "2025-03-31T07:05:00-07:00"}
JAM = TEA | {"id": "m2", "memory": "Likes jam", "metadata": {"big": 10**30, "half": 0.5}}
FROM_JS = {"id": "m1", "memory": "Likes tea", "userId": "alice", "createdAt": "2025-03-31T14:05:00.000Z", "score": 1}


def page(*results, more=None):
    return {"count": 2, "next": more, "previous": None, "results": list(results)}


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize(
    "values",
    [
        [[TEA, JAM]],
        [{"results": [TEA, JAM], "relations": []}],
        [page(FROM_JS, JAM)],
        [page(TEA, more="?page=2"), page(JAM)],
        [[page(TEA, more="?page=2"), page(JAM)]],
        [TEA, JAM],
    ],
)
def test_what_mem0s_clients_return_gives_the_same_memories(values, indent):
    found = memories("\n".join(json.dumps(value, indent=indent) for value in values))
    assert [memory.text for memory in found] == ["Likes tea", "Likes jam"]
    assert found == memories(f"{json.dumps(TEA)}\n{json.dumps(JAM)}")


def test_a_page_that_is_not_the_last_is_pointed_out(run, app, tmp_path):
    (path := tmp_path / "page.json").write_text(json.dumps(page(TEA, {}, more="?page=2")))
    assert run("import", app.path, path, "--skip-bad") == "Imported: 1. Bad: 1.\n"
    assert ("Mem0 has more" in run.stderr, "Item 2: `memory` is missing" in run.stderr) == (True, True)


def test_a_memory_with_a_field_called_results_is_no_page():
    [memory] = memories(json.dumps(TEA | {"results": [1]}, indent=1))
    assert memory.metadata == {"results": [1]}


@given(st.lists(st.dictionaries(texts, json_values, max_size=3), max_size=4), st.sampled_from([None, 1]))
def test_every_value_is_read_as_json_would(rows, indent):
    assert read(json.dumps({"results": rows}, indent=indent)) == list(enumerate(rows, start=1))


@given(st.data())
def test_a_file_that_was_cut_short_never_passes_for_the_whole(data):
    text = json.dumps(page(TEA, JAM), indent=1)
    with pytest.raises(Invalid, match="cut short"):
        read(text[: data.draw(st.integers(1, len(text) - 1))])


@pytest.mark.parametrize(
    ("text", "named"),
    [('[\n{"memory": "Secret"},\n]', "Line 3"), ("[" * 10_000, "nested"), (f"[{'1' * 10_000}]", "Line 1")],
    ids=["comma", "deep", "digits"],
)
def test_damaged_json_is_refused_without_quoting_it(text, named):
    with pytest.raises(Invalid, match=named) as refusal:
        read(text)
    assert "Secret" not in str(refusal.value)


@pytest.mark.parametrize("above", ["// Exported in March", "```json"])
def test_a_json_file_with_something_above_it_is_not_taken_for_a_sheet(above):
    with pytest.raises(Invalid, match=r"Line 1: the file is not valid JSON.*comment, a code fence"):
        read(f"{above}\n{json.dumps(page(TEA))}", "all.json")


def test_damage_in_a_file_of_one_line_is_placed_by_its_item():
    with pytest.raises(Invalid, match=r"Line 1, after item 2: .*NaN"):
        read(json.dumps(page(TEA, JAM, TEA | {"score": float("nan")})))


def test_a_field_given_twice_makes_only_its_own_item_bad():
    [(_, first), (_, second)] = read('[{"memory": "a", "memory": "b"}, {"memory": "c"}]')
    assert (type(first), second) == (Invalid, {"memory": "c"})


def test_an_item_past_the_limit_is_refused_without_reading_on():
    file = io.StringIO('[{"memory": "' + "x" * 3 * limits.BODY_BYTES)
    with pytest.raises(TooLarge):
        list(json_files.read_document(file, []))
    assert file.tell() < 2 * limits.BODY_BYTES
