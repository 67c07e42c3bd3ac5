import pytest

from memadmin.core.access import COMMAND
from memadmin.memories.write import trash
from memadmin.people import directory
from tests.factories import MemoryFactory
from tests.pages import find, htmx, listed, url

pytestmark = pytest.mark.sql


@pytest.fixture
def zoe(app, other_app):
    """The same id, name and address in two apps."""
    for tenant, text in ((app, "Lives in Austin"), (other_app, "Drinks green tea")):
        memory = MemoryFactory(tenant=tenant, user_id="Cust-7", memory=text)
        directory.save_details(
            COMMAND, directory.get_subject_digest(memory), name="Zoë Straße", email="Zoe@Example.com"
        )
    MemoryFactory(tenant=app, user_id="bob", memory="Is a friend of Zoë Straße")


def test_words_find_memories_in_any_form_and_are_marked(support, zoe):
    response = support.get(url("memories", q="LIVING austin"))
    assert listed(response) == ["Lives in Austin"]
    assert "<mark>Austin</mark>" in response.text
    assert response.context["words_alone"]


@pytest.mark.parametrize(("filler", "word"), [("Talked at length. ", "Austin"), ("長い話をした。", "雪")])
def test_a_row_shows_a_match_that_lies_deep_in_a_long_memory(support, app, filler, word):
    MemoryFactory(tenant=app, memory=f"{filler * 100}{word} {filler * 100}")
    before, mark, after = support.get(url("memories", q=word)).text.partition(f"<mark>{word}</mark>")
    lead = before.removesuffix("</span>").rpartition("<span>")[2]
    assert mark
    assert lead.startswith("…")
    assert len(lead) <= 41
    assert after.partition("</span>")[0].endswith("…")


def test_an_unfinished_word_already_finds(support, zoe):
    assert find(support, q="aust") == ["Lives in Austin"]


def test_a_meaning_finds_a_memory_with_none_of_its_words(model, support, app):
    MemoryFactory(tenant=app, memory="Is allergic to peanuts")
    MemoryFactory(tenant=app, memory="Drives a blue van")
    assert find(support, q="dietary restrictions") == ["Is allergic to peanuts"]


@pytest.mark.parametrize("spell", [str, str.upper, " {} ".format])
def test_a_memorys_id_finds_it_and_later_points_to_the_trash(support, app, zoe, spell):
    memory = MemoryFactory(tenant=app)
    assert find(support, q=spell(memory.id)) == [memory.text]
    trash.delete_memory(COMMAND, memory.handle)
    results = support.get(url("memories", q=spell(memory.id))).context["results"]
    assert (results.rows, results.trashed_handle) == ([], memory.handle)


@pytest.mark.parametrize("q", ["Cust-7", "cUST-7", "Zoë Straße", "ZOË  STRASSE", "zoe@example.com", " ZOE@EXAMPLE.COM"])
def test_a_persons_id_name_or_address_finds_them_in_every_app(support, zoe, q):
    response = support.get(url("memories", q=q))
    assert listed(response) == ["Drinks green tea", "Lives in Austin"]
    assert {home.slug for _, home in response.context["results"].people} == {"web", "kiosk"}


def test_a_person_is_found_only_in_the_apps_that_the_viewer_may_see(sign_in, app, zoe):
    response = sign_in("viewer", app).get(url("memories", q="zoe@example.com"))
    assert listed(response) == ["Lives in Austin"]
    assert [home for _, home in response.context["results"].people] == [app]


def test_the_switcher_narrows_a_search(support, other_app, zoe):
    assert find(support, q="cust-7", at=other_app.path) == ["Drinks green tea"]


def test_part_of_a_name_offers_the_people_beside_the_words_matches(support, zoe):
    response = support.get(url("memories", q="stra"))
    assert listed(response) == ["Is a friend of Zoë Straße"]
    assert [person.name for person, _ in response.context["results"].people] == ["Zoë Straße"] * 2


def test_a_name_can_be_searched_as_words_instead(support, zoe):
    assert find(support, q="Zoë Straße", words=1) == ["Is a friend of Zoë Straße"]


def test_typing_swaps_only_the_list_and_makes_one_history_entry(support, zoe):
    first = support.get(url("memories", q="t"), headers=htmx("workspace"))
    assert "<html" not in first.text
    assert first["HX-Push-Url"] == url("memories", q="t")
    later = support.get(url("memories", q="te"), headers=htmx("workspace") | {"HX-Current-URL": first["HX-Push-Url"]})
    assert later["HX-Replace-Url"] == url("memories", q="te")
