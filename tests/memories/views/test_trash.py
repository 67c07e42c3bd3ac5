import pytest

from memadmin.people.directory import get_subject_digest
from tests.factories import MemoryFactory
from tests.pages import find, htmx, listed, stored, toast, url
from tests.trail.database import tables_with


@pytest.fixture
def memory(app):
    return MemoryFactory(tenant=app, memory="Works at Exampleco in Zürich", metadata={"n": 1})


def binned(client, **query):
    return [row.memory.text for row, _ in client.get(url("trash", **query)).context["page"].rows]


def test_a_delete_hides_at_once_and_its_toast_undoes_it(support, memory):
    after = support.post(url("delete", memory.handle), follow=True)
    assert (listed(after), find(support, q="Exampleco"), binned(support)) == ([], [], [memory.text])
    support.post(toast(after).extra_tags)
    assert (stored(memory), binned(support)) == (memory, [])


def test_an_act_leads_back_to_the_list_as_it_was(support, memory):
    back = url("memories", q="works", open=memory.handle)
    response = support.post(url("delete", memory.handle, back=back), headers=htmx())
    assert response["HX-Redirect"] == url("memories", q="works")


@pytest.mark.parametrize("back", ["https://example.com/", "//example.com/", "/\\example.com", "/\t/example.com"])
def test_an_act_never_leads_off_the_site(support, memory, back):
    assert support.post(url("delete", memory.handle, back=back)).url == url("memories")


def test_deleting_or_restoring_twice_says_that_it_is_gone(support, memory):
    for route in ("delete", "restore"):
        assert [support.post(url(route, memory.handle)).status_code for _ in range(2)] == [302, 404]


def test_the_trash_is_searched_by_text_id_and_person_in_any_case(support, app, memory):
    for each in (memory, MemoryFactory(tenant=app, user_id="bob")):
        support.post(url("delete", each.handle))
    for q in ("exampleCO", "ZÜRICH", memory.id, memory.id.upper(), "ALICE"):
        assert binned(support, q=q) == [memory.text], q
    assert binned(support, person=get_subject_digest(memory)) == [memory.text]
    assert binned(support, q=".*") == []


def test_deleting_for_good_needs_the_word_and_leaves_no_copy(support, memory):
    correction = {"memory": "Left Exampleco", "reason": "wrong", "note": "Exampleco rang", "seen": memory.fingerprint}
    assert support.post(url("correct", memory.handle), correction).status_code == 302
    support.post(url("delete", memory.handle))
    assert support.post(url("purge", memory.handle), {"confirm": "yes"}).context["form"].errors
    assert tables_with("Exampleco")
    support.post(url("purge", memory.handle), {"confirm": "Delete"})
    assert tables_with("Exampleco") == set()
    assert support.get(url("memories", open=memory.handle)).context["detail_missing"]


def test_only_what_is_in_the_trash_can_be_deleted_for_good(support, memory):
    assert support.get(url("purge", memory.handle)).status_code == 404
    assert support.post(url("purge", memory.handle), {"confirm": "delete"}).status_code == 404
    assert stored(memory) == memory
