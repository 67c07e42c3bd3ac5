from datetime import UTC, datetime

import pytest

from tests.factories import MemoryFactory
from tests.pages import Page, filled, find, stored, url


@pytest.fixture
def record(app):
    return MemoryFactory(tenant=app, memory="Plan", namespace="plans", expires_at=4_000_000_000_123)


def save(client, memory, /, **typed):
    address = url("correct", memory.handle)
    return client.post(address, filled(client.get(address), "seen") | {"reason": "outdated"} | typed)


def test_records_are_filtered_by_namespace_class_and_kind(support, app, record):
    MemoryFactory(tenant=app, memory="Recipe", namespace="food", kind="recipe", **{"class": "semantic"})
    MemoryFactory(tenant=app, memory="No record")
    assert find(support, namespace="plans") == ["Plan"]
    assert find(support, memory_class="semantic") == find(support, kind="recipe") == ["Recipe"]


def test_content_is_a_tree_of_text(support, app):
    record = MemoryFactory(tenant=app, namespace="n", content={"<b>items": [{"seat": "<i>aisle"}, 0], "none": None})
    page = support.get(url("memory", record.handle)).text
    assert all(part in page for part in ("&lt;b&gt;items", "2 items", "1 field", "&lt;i&gt;aisle", ">0<", ">null<"))


@pytest.mark.parametrize("content", [0, False, "", [], list(range(20_000))])
def test_any_content_is_shown_in_a_page_of_bounded_size(support, app, content):
    response = support.get(url("memory", MemoryFactory(tenant=app, namespace="n", content=content).handle))
    assert 'class="tree-literal"' in response.text
    assert len(Page(response).elements) < 1000


def test_expiry_is_shown_changed_and_removed(support, record):
    assert "2 Oct 2096" in support.get(url("memory", record.handle)).text
    save(support, record, memory="Other plan")
    assert stored(record).expires_at == record.expires_at
    save(support, record, expires_at="2030-05-01T12:30")
    assert stored(record).expires_at == datetime(2030, 5, 1, 12, 30, tzinfo=UTC)
    save(support, record, expires_at="")
    assert stored(record).expires_at is None
    assert "1 May 2030" in support.get(url("memory", record.handle)).text


def test_a_conflict_keeps_the_other_editors_expiry(support, record):
    address = url("correct", record.handle)
    mine = filled(support.get(address), "seen") | {"reason": "wrong", "memory": "Mine"}
    save(support, record, expires_at="2030-05-01T12:30")
    support.post(address, filled(support.post(address, mine), "seen"))
    assert (stored(record).text, stored(record).expires_at.year) == ("Mine", 2030)
