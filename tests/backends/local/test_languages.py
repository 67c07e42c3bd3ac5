import pytest

from memadmin.backends.contract import RELEVANT_SCORE
from memadmin.backends.local.models import StoredMemory
from memadmin.people.models import Person
from tests.backends.memories import found, put
from tests.factories import MemoryFactory
from tests.migrations import run_data_migration
from tests.pages import url

# Four memories, and a question in the same language that the first answers with other words.
LANGUAGES = {
    "de": ("Ich habe einen Dackel", "Ich wohne in Köln", "Ich bin Lehrerin", "Ich spiele Geige", "Welches Haustier?"),
    "es": ("Tengo un perro", "Vivo en Sevilla", "Soy enfermera", "Toco la guitarra", "¿Qué mascota tiene?"),
    "ru": ("У меня есть собака", "Я живу в Казани", "Я работаю врачом", "Играю на гитаре", "Какой у неё питомец?"),
    "ja": ("犬を飼っています", "大阪に住んでいます", "看護師です", "ピアノを弾きます", "ペットは何ですか"),
    "zh": ("我养了一只狗", "我住在上海", "我是一名护士", "我会弹钢琴", "她有什么宠物？"),
}


@pytest.mark.parametrize("language", LANGUAGES)
def test_the_right_memory_comes_first_in_its_own_language_and_in_english(multilingual, store, language):
    *memories, question = LANGUAGES[language]
    put(store, *memories)
    assert found(store, question)[0] == found(store, "What pet does she have?")[0] == memories[0]


@pytest.mark.parametrize("chosen", ["model", "multilingual"])
@pytest.mark.parametrize(("language", "word"), [("ru", "налоги"), ("ja", "税金"), ("zh", "税收")])
def test_a_word_is_not_relevant_for_being_in_the_same_script(request, model, store, chosen, language, word):
    request.getfixturevalue(chosen)
    put(store, *LANGUAGES[language][:-1])
    assert found(store, word, threshold=RELEVANT_SCORE) == []


def test_the_english_model_leaves_other_scripts_to_their_words(model, store):
    put(store, *LANGUAGES["ru"][:-1])
    assert found(store, "собака", threshold=RELEVANT_SCORE) == ["У меня есть собака"]


@pytest.mark.parametrize(
    ("written", "typed"),
    [("Søren", "Soren"), ("Łukasz", "lukasz"), ("Đorđe", "Dorde"), ("Æsa", "aesa"), ("Işık", "isik"), ("ёлка", "елка")],
)
def test_letters_that_do_not_decompose_are_folded_both_ways(store, written, typed):
    put(store, f"Knows {written}", f"Met {typed}", "Likes tea")
    for query in (written, typed):
        assert set(found(store, query, threshold=RELEVANT_SCORE)) == {f"Knows {written}", f"Met {typed}"}


def test_the_upgrade_folds_stored_terms_and_has_long_memories_embedded_again(store):
    put(store, "Knows Søren", "Likes tea. " * 40)
    StoredMemory.objects.update(vector_model="old")
    StoredMemory.objects.filter(text="Knows Søren").update(terms=" know  søren ")
    assert found(store, "Soren", threshold=RELEVANT_SCORE) == []
    run_data_migration("local", "0011_passages", "refresh_rows")
    assert found(store, "Soren", threshold=RELEVANT_SCORE) == ["Knows Søren"]
    assert list(StoredMemory.objects.order_by("pk").values_list("vector_model", flat=True)) == ["old", ""]


def test_a_persons_name_is_folded_too_also_after_the_upgrade(app, support):
    MemoryFactory(tenant=app, user_id="u1")
    person = Person.objects.get()
    person.typed_name = "Søren Østergaard"
    person.refold()
    person.save()
    assert "Østergaard" in support.get(url("people", q="soren oster")).text
    Person.objects.update(plain_label="")
    run_data_migration("people", "0010_plain_labels", "fill_labels")
    assert "Østergaard" in support.get(url("people", q="soren oster")).text
