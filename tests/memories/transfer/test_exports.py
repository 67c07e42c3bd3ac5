import json

import pytest

from memadmin.backends.local.store import LocalStore
from memadmin.core.errors import Invalid, Unavailable
from memadmin.memories.read import search
from memadmin.memories.transfer.exports import INCOMPLETE
from memadmin.trail.models import Event
from tests.factories import MemoryFactory, StaffFactory
from tests.memories.transfer.test_csv_files import memories
from tests.pages import add_many, find, url


@pytest.fixture
def officer(sign_in, app):
    return sign_in("privacy", app)


def download(client, format="jsonl", **query):
    return client.post(url("export", **query), {"format": format})


def exported(client, **query):
    return [json.loads(line)["memory"] for line in download(client, **query).streaming_content]


@pytest.mark.parametrize("query", [{}, {"q": "tea"}, {"q": "bob"}, {"q": "tea", "tag": "hot"}, {"person": "alice"}])
def test_an_export_holds_what_the_list_shows(officer, app, other_app, query):
    MemoryFactory(tenant=app, memory="Likes tea", tags=["hot"])
    MemoryFactory(tenant=app, memory="Likes iced tea", user_id="bob")
    MemoryFactory(tenant=app, memory="Plays chess")
    MemoryFactory(tenant=other_app, memory="Sells tea", tags=["hot"])
    assert sorted(exported(officer, **query)) == sorted(find(officer, **query)) != []


def test_a_search_is_exported_past_its_first_pages(officer, app, monkeypatch):
    monkeypatch.setattr(search, "PAGE_SIZE", 1)
    wanted = add_many(app, 230)
    assert sorted(exported(officer, q="tea")) == sorted(memory.text for memory in wanted)


@pytest.mark.parametrize("query", [{}, {"q": "tea"}])
def test_what_may_be_read_but_not_exported_is_left_out(officer, app, other_app, query):
    StaffFactory(email=officer.staff.email, role="viewer", tenant=other_app)
    MemoryFactory(tenant=app, memory="Likes tea")
    MemoryFactory(tenant=other_app, memory="Sells tea")
    assert exported(officer, **query) == ["Likes tea"]


def test_a_csv_opens_in_excel_and_is_audited(officer, app):
    memory = MemoryFactory(tenant=app, memory="=Zoë")
    response = download(officer, "csv")
    text = response.getvalue().decode()
    assert (text[0], "'=Zoë" in text, response["Content-Disposition"].endswith('.csv"')) == ("\ufeff", True, True)
    assert Event.objects.get(action="memory.exported").memories == [memory.handle]


def test_a_bad_filter_is_refused_and_never_ignored(officer):
    assert download(officer, created_from="soon").status_code == 400


@pytest.fixture
def outage(monkeypatch):
    walk = LocalStore.walk

    def failing(store, where, **options):
        yield from walk(store, where, **options)
        raise Unavailable("Mem0 is down.", code="backend_down")

    monkeypatch.setattr(LocalStore, "walk", failing)


def test_a_failure_at_the_start_is_an_error_and_no_file(officer, outage):
    response = download(officer, "csv")
    assert (response.status_code, "Mem0 is down." in response.text) == (502, True)


@pytest.mark.parametrize("format", ["jsonl", "csv"])
def test_a_failure_part_way_never_looks_like_a_complete_file(officer, app, outage, format):
    MemoryFactory(tenant=app)
    received = []
    with pytest.raises(Unavailable):
        received.extend(download(officer, format).streaming_content)
    text = b"".join(received).decode()
    assert (text.endswith(INCOMPLETE), Event.objects.latest("pk").outcome) == (True, "failed")
    with pytest.raises(Invalid):
        memories(text)
