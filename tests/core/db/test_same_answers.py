"""Where PostgreSQL would differ from SQLite by nature."""

import json

import pytest
from django.db import connection, models

from memadmin.backends.local.models import StoredMemory
from memadmin.trail.models import Chain
from tests.factories import MemoryFactory


def test_json_comes_back_with_its_order_and_numbers(app):
    metadata = {"zebra": 1e22, "a": [-0.0, 1.0, 10**30, 1e-320], "mm": {"y": None, "x": "é"}}
    MemoryFactory(tenant=app, metadata=metadata)
    assert json.dumps(StoredMemory.objects.get().metadata) == json.dumps(metadata)


def test_a_query_can_look_into_json(app):
    MemoryFactory(tenant=app, metadata={"plan": {"seats": 3}})
    assert StoredMemory.objects.filter(metadata__plan__seats=3, metadata__has_key="plan").distinct().get()
    assert StoredMemory.objects.values_list("metadata__plan", flat=True).get() == {"seats": 3}
    assert StoredMemory.objects.filter(metadata__plan__seats__gt=2).update(tags=["big"]) == 1


def test_text_sorts_by_code_point(app):
    names = ["b", "B", "_a", "a b", "ab", "é", "z", "A"]
    for name in names:
        MemoryFactory(tenant=app, user_id=name)
    assert list(StoredMemory.objects.order_by("user_id").values_list("user_id", flat=True)) == sorted(names)
    assert StoredMemory.objects.filter(user_id__iregex="É").count() == 1


def columns_with_default_collation():
    with connection.cursor() as cursor:
        cursor.execute(
            "SELECT table_name, column_name FROM information_schema.columns WHERE table_schema = current_schema() "
            "AND data_type IN ('text', 'character varying') AND collation_name IS NULL"
        )
        return cursor.fetchall()


@pytest.mark.postgresql
def test_no_migration_leaves_a_column_to_sort_by_language(db):
    assert columns_with_default_collation() == []


@pytest.mark.postgresql
def test_a_widened_key_and_its_foreign_keys_still_sort_by_code_point(db):
    wider = models.CharField(max_length=80, primary_key=True)
    wider.set_attributes_from_name("name")
    wider.model = Chain
    with connection.schema_editor() as editor:
        editor.alter_field(Chain, Chain._meta.get_field("name"), wider)
    assert columns_with_default_collation() == []


def test_a_search_for_nul_finds_nothing(app):
    MemoryFactory(tenant=app, user_id="alice")
    assert not StoredMemory.objects.filter(user_id="alice\0").exists()
    assert not StoredMemory.objects.filter(user_id__regex="\0").exists()
