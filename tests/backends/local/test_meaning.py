from dataclasses import replace
from pathlib import Path

import pytest
from huggingface_hub import try_to_load_from_cache

from memadmin.backends.contract import RELEVANT_SCORE, Replace, Search
from memadmin.backends.filters import EVERYTHING
from memadmin.backends.inference import catalogue, downloads, registry
from memadmin.memories.maintenance import fill_vectors
from tests.backends.memories import found, put, write

PEANUTS = "I'm allergic to peanuts."
FACTS = [PEANUTS, "Lives in Austin", "Works as a nurse", "Has a golden retriever called Max", "Plays the cello"]


@pytest.fixture
def model_folder(model, settings, tmp_path):
    """The default model, in a folder whose files a test may replace."""
    for name, file in (("model.onnx", "onnx/model_quantized.onnx"), ("tokenizer.json", "tokenizer.json")):
        (tmp_path / name).write_bytes(Path(try_to_load_from_cache(settings.EMBEDDING_MODEL, file)).read_bytes())
    settings.EMBEDDING_MODEL = str(tmp_path)
    return tmp_path


@pytest.mark.parametrize(
    ("query", "best"),
    [
        ("dietary restrictions", PEANUTS),
        ("Where does the user live?", "Lives in Austin"),
        ("What is their job?", "Works as a nurse"),
        ("pets", "Has a golden retriever called Max"),
        ("musical instrument", "Plays the cello"),
    ],
)
def test_a_good_match_reaches_the_threshold_and_comes_first(model, store, query, best):
    put(store, *FACTS)
    assert found(store, query, threshold=RELEVANT_SCORE)[:1] == [best]


@pytest.mark.parametrize("query", ["quarterly tax filing deadline", "kubernetes max pod count", "xqzvw"])
def test_unrelated_text_stays_below_the_threshold_even_with_a_word_in_common(model, store, query):
    put(store, *FACTS)
    assert found(store, query, threshold=RELEVANT_SCORE) == []


def test_with_no_threshold_a_vague_question_still_returns_memories(model, store):
    put(store, *FACTS)
    hits = store.search(EVERYTHING, Search("What do you know about me?", 10)).hits
    assert {hit.memory.text for hit in hits} == set(FACTS)
    assert all(0 <= hit.score <= 1 for hit in hits)


def test_a_corrected_memory_loses_its_old_meaning(model, store):
    [old] = put(store, PEANUTS)
    write(store, Replace(old, replace(old, text="Plays the cello")))
    assert found(store, "dietary restrictions", threshold=RELEVANT_SCORE) == []


def test_the_longest_text_can_be_stored_and_searched_for(model, store):
    text = "peanut " * 9000
    put(store, text)
    assert found(store, text, threshold=RELEVANT_SCORE) == [text]


@pytest.mark.usefixtures("stores_project")
def test_memories_stored_without_a_model_are_found_by_words_and_later_by_meaning(model, settings, store):
    settings.EMBEDDING_MODEL = ""
    put(store, *FACTS)
    assert (registry.has_model(), fill_vectors()) == (False, 0)
    settings.EMBEDDING_MODEL = catalogue.ENGLISH
    assert found(store, "peanuts", threshold=RELEVANT_SCORE) == [PEANUTS]
    assert found(store, "dietary restrictions", threshold=RELEVANT_SCORE) == []
    assert [fill_vectors(limit=3) for _ in range(3)] == [3, 2, 0]
    assert found(store, "dietary restrictions", threshold=RELEVANT_SCORE)[:1] == [PEANUTS]


@pytest.mark.usefixtures("stores_project")
def test_vectors_of_a_model_replaced_under_the_same_name_are_unused_until_made_again(model_folder, store):
    put(store, PEANUTS)
    with (model_folder / "model.onnx").open("ab") as weights:
        weights.write(b"\x32\x02v2")  # ONNX's doc_string field.
    registry.unload_models()  # A restart.
    assert found(store, "dietary restrictions", threshold=RELEVANT_SCORE) == []
    assert fill_vectors() == 1
    assert found(store, "dietary restrictions", threshold=RELEVANT_SCORE) == [PEANUTS]


def test_with_no_vector_to_make_the_model_is_not_loaded(model, store):
    put(store, PEANUTS)
    registry.unload_models()
    assert (fill_vectors(), registry._embedders) == (0, {})


@pytest.mark.parametrize("file", ["model.onnx", "tokenizer.json"])
def test_a_broken_model_leaves_writes_and_word_search_working(model_folder, store, caplog, file):
    (model_folder / file).write_text("cut short")
    put(store, *FACTS)
    assert found(store, "peanuts", threshold=RELEVANT_SCORE) == [PEANUTS]
    assert (registry.has_model(), fill_vectors()) == (False, 0)
    assert caplog.text.count("does not work") == 1


def test_a_missing_model_folder_is_no_model(settings, tmp_path):
    settings.EMBEDDING_MODEL = str(tmp_path / "nothing")
    assert (downloads.download_model(settings.EMBEDDING_MODEL), registry.get_embedder()) == (False, None)
