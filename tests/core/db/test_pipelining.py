from contextlib import suppress

import pytest
from django.db import IntegrityError, transaction

from memadmin.core.db.locking import locked
from memadmin.core.db.pipelining import Statement, fetch, fetch_together, read_ahead
from memadmin.core.db.sql import fetch_rows, insert_later, list_columns, to_model
from memadmin.tenants.models import Tenant
from memadmin.trail.models import Chain

pytestmark = [pytest.mark.django_db, pytest.mark.sql]

COUNT = Statement("SELECT count(*) FROM trail_chain WHERE name LIKE %s", ("%",))


def add(*names):
    insert_later(Chain(name=name) for name in names)


def stored():
    return sorted(Chain.objects.values_list("name", flat=True))


@pytest.mark.parametrize(
    "read",
    [
        lambda: Chain.objects.count(),
        lambda: Chain.objects.filter(name__contains="%").count() + 1,
        lambda: Chain.objects.update(length=1),
        lambda: len(list(Chain.objects.iterator())),
        lambda: fetch(COUNT)[0][0],
        lambda: fetch_together([COUNT, COUNT])[1][0][0],
    ],
)
def test_the_next_statement_sees_what_was_to_be_sent_later(read):
    with locked():
        add("100%")
        add("b'; --")
        assert read() == 2


def test_what_is_unsent_is_kept_or_dropped_with_its_own_block():
    with locked():
        add("a")
        with suppress(ValueError), locked():
            add("b")
            raise ValueError
        with locked():
            add("c")
            transaction.set_rollback(True)
        with locked():
            add("d")
        add("e")
    assert stored() == ["a", "d", "e"]


def test_a_write_that_fails_later_still_fails_its_transaction():
    @locked()
    def add_twice():
        add("a", "b")
        add("a")

    with pytest.raises(IntegrityError):
        add_twice()
    assert stored() == []


@pytest.mark.postgresql
def test_an_answer_that_was_read_ahead_serves_once(django_assert_num_queries):
    other = Statement("SELECT %s", (7,))
    with django_assert_num_queries(1), read_ahead([COUNT, other]):
        assert (fetch(other), fetch(COUNT)) == ([(7,)], [(0,)])
    with read_ahead([COUNT]):
        fetch(COUNT)
        add("a")
        assert fetch(COUNT) == [(1,)]


def test_a_row_becomes_the_object_that_the_orm_would_give(app):
    Tenant.objects.filter(pk=app.pk).update(require_totp=True, imposed={"a": [1.5, None]})
    [row] = fetch_rows(f"SELECT {list_columns(Tenant)} FROM tenants_tenant WHERE id = %s", [app.pk])
    loaded, expected = to_model(Tenant, row), Tenant.objects.get(pk=app.pk)
    for field in Tenant._meta.concrete_fields:
        assert repr(getattr(loaded, field.attname)) == repr(getattr(expected, field.attname))
