import pytest

from memadmin.core.access import COMMAND
from memadmin.memories.write import edits
from memadmin.people.directory import get_subject_digest
from tests.factories import MemoryFactory
from tests.pages import filled, find, htmx, person_url, toast, url


@pytest.fixture
def add(support, app):
    typed = {"tenant": app.path, "memory": "Likes tea", "user_id": "alice"}
    return lambda **more: support.post(url("add_memory"), typed | more, follow=True)


def test_an_added_memory_opens_with_its_fields_and_author(add, support):
    detail = add(memory="Likes\r\ntea", tags="a, b,,a", metadata='{"n": 1}', agent_id=" bot ").context["detail"]
    memory = detail.shown.memory
    assert (memory.text, memory.tags, memory.metadata) == ("Likes\ntea", ("a", "b"), {"n": 1})
    assert (memory.user_id, memory.agent_id, memory.app_id) == ("alice", "bot", "web")
    assert detail.author == support.staff.email


def test_adding_twice_stores_one(add, support):
    add()
    assert str(toast(add())) == "That is already remembered."
    assert find(support) == ["Likes tea"]


@pytest.mark.parametrize(
    ("typed", "field"),
    [
        ({"user_id": "*"}, "user_id"),
        ({"tenant": "rival/bot"}, "tenant"),
        ({"app_id": "kiosk"}, "app_id"),
        ({"metadata": "[]"}, "metadata"),
        ({"metadata": "0"}, "metadata"),
        ({"tenant": "acme/bot", "user_id": ""}, "__all__"),
    ],
    ids=str,
)
def test_a_refused_add_names_the_field_and_keeps_the_text(add, support, other_project, typed, field):
    response = add(**typed)
    assert list(response.context["form"].errors) == [field]
    assert filled(response, "tenant")["memory"] == "Likes tea"
    assert find(support) == []


@pytest.mark.parametrize("app_id", ["web", "unregistered", None])
def test_adding_from_a_persons_page_adds_to_that_person(support, project, app_id):
    first = MemoryFactory(tenant=project, app_id=app_id)
    address = url("add_memory", person=get_subject_digest(first), back=person_url(first))
    response = support.post(address, filled(support.get(address), "tenant") | {"memory": "Likes tea"}, follow=True)
    assert response.context["dossier"].total.value == 2


def test_the_detail_shows_every_field(support, app):
    names = ("id", "memory", "user_id", "agent_id", "run_id", "namespace", "kind", "source")
    fields = {name: f"the-{name}" for name in names}
    lists = {"tags": ["the-tag"], "categories": ["the-category"]}
    memory = MemoryFactory(tenant=app, **fields, **lists, metadata={"items": "the-value"}, content=["the-content"])
    edits.rate_memory(COMMAND, memory, rating="NEGATIVE", reason="the-feedback")
    page = support.get(url("memory", memory.handle)).text
    expected = [*fields.values(), "the-tag", "the-category", "the-value", "the-content", "the-feedback", "Command line"]
    assert [value for value in expected if value not in page] == []


def test_opening_a_memory_with_htmx_does_not_read_the_list(support, app):
    memory = MemoryFactory(tenant=app)
    response = support.get(url("memories", open=memory.handle), headers=htmx("detail"))
    assert response.context["detail"].shown.memory == memory
    assert "results" not in response.context


@pytest.mark.parametrize("zone", ["Pacific/Kiritimati", "Pacific/Pago_Pago", "../nowhere"])
@pytest.mark.parametrize("moment", ["1000-01-01T00:00:00Z", "9999-12-31T23:59:59Z"])
def test_the_ends_of_time_are_shown_in_any_zone(support, app, zone, moment):
    memory = MemoryFactory(tenant=app, namespace="n", created_at=moment, expires_at=moment, expiration_date=moment)
    support.cookies["zone"] = zone
    for address in (url("memories", open=memory.handle), url("people"), person_url(memory)):
        assert support.get(address).status_code == 200
