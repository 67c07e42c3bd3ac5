import pytest

from memadmin.core.access import COMMAND
from memadmin.memories.write import trash
from memadmin.people import directory
from tests.factories import MemoryFactory, StaffFactory, TenantFactory
from tests.pages import find, peek, person_url, stored, url


@pytest.fixture(params=["acme/bot/kiosk", "acme/bot/web-2", "acme/bot", "acme/other/web", "acme-2/bot/web"])
def theirs(request, app):
    tenant = TenantFactory(path=request.param)
    memory = MemoryFactory(tenant=tenant, memory="Likes quokka tea", agent_id="bot", tags=["vip"])
    directory.save_details(COMMAND, directory.get_subject_digest(memory), name="Ann Quokka", email="ann@example.com")
    trash.delete_memory(COMMAND, MemoryFactory(tenant=tenant, memory="Liked quokka tea").handle)
    return memory


@pytest.fixture
def admin(sign_in, app):
    return sign_in("admin", app)


@pytest.mark.sweep
def test_no_list_search_count_or_suggestion_crosses_tenants(admin, app, theirs):
    mine = MemoryFactory(tenant=app, memory="Likes tea")
    queries = [{}, *({"q": q} for q in ("tea", "alice", "ann", "ann@example.com", theirs.id)), {"open": theirs.handle}]
    queries += [{"person": "alice"}, {"tag": "vip"}, {"app": theirs.app_id}, {"metadata": "a!=b"}]
    takes = {"memories": None, "trash": {"q", "person", "open"}, "people": {"q"}, "audit": {"person", "open"}}
    addresses = [url(route, **q) for route, names in takes.items() for q in queries if set(q) <= (names or set(q))]
    for address in [*addresses, person_url(mine), person_url(mine, open=theirs.handle)]:
        assert "quokka" not in peek(admin, address).text.lower(), address
    assert admin.get(url("memories", q="tea")).context["results"].total.value == 1
    assert [admin.get(url(route)).context["page"].total for route in ("people", "trash")] == [1, 0]


def test_another_tenants_things_answer_as_missing_ones(admin, theirs):
    missing = admin.get(url("memory", "999.nothing"))
    guessed = admin.get(url("memory", theirs.handle))
    assert (guessed.status_code, guessed.context["message"]) == (404, missing.context["message"])
    assert admin.get(person_url(theirs)).status_code == 404
    assert admin.get(url("add_memory", person=directory.get_subject_digest(theirs))).status_code == 404
    assert admin.post(url("delete", theirs.handle)).status_code == 404
    assert admin.post(url("draft_batch"), {"kind": "delete", "memory": theirs.handle}).status_code == 400
    assert stored(theirs) == theirs


def test_a_role_in_one_app_gives_no_rights_in_another(admin, other_app):
    StaffFactory(email=admin.staff.email, role="viewer", tenant=other_app)
    memory = MemoryFactory(tenant=other_app)
    assert find(admin) == [memory.text]
    for address in (url("delete", memory.handle), url("correct", memory.handle), person_url(memory, "describe_person")):
        assert admin.post(address).status_code == 403, address
