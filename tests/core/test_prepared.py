from contextlib import closing
from datetime import UTC, date, datetime

import pytest
from django.db import NotSupportedError, close_old_connections, connection

from memadmin.backends.local.models import Row
from memadmin.core.prepared import insert, prepared, update
from memadmin.tenants.models import Tenant
from memadmin.trail.models import Chain, Event, Mention
from tests.factories import MemoryFactory


def test_a_query_is_built_once_and_answers_each_call_with_its_own_values(app):
    built = []

    @prepared
    def texts(people, since, until, *, app_id):
        built.append(app_id)
        rows = Row.objects.filter(user_id__in=people, created_at__gte=since, expiration_date__lt=until, app_id=app_id)
        return rows.order_by("text").values_list("text", flat=True)

    for person, year in (("alice", 2020), ("bob", 2022), ("carol", 2024)):
        MemoryFactory(
            tenant=app, memory=person, user_id=person, created_at=f"{year}-06-01", expiration_date="2090-01-01"
        )
    early, late, far = datetime(2019, 1, 1, tzinfo=UTC), datetime(2023, 1, 1, tzinfo=UTC), date(2100, 1, 1)
    assert texts(["alice", "bob"], early, far, app_id="web") == ["alice", "bob"]
    assert texts({"bob", "carol"}, late, far, app_id="web") == ["carol"]
    assert texts(["bob", "bob"], early, far, app_id="web") == ["bob"]
    assert texts(["alice", "bob"], early, date(2080, 1, 1), app_id="web") == []
    assert built == ["web"]
    assert texts(["alice", "bob"], early, far, app_id="kiosk") == texts([], early, far, app_id="web") == []
    assert texts(["alice", *map(str, range(99))], early, far, app_id="web") == ["alice"]


def test_an_argument_that_would_be_fixed_into_the_sql_is_refused(db):
    with pytest.raises(ValueError, match="unchanged"):
        prepared(lambda start: Row.objects.filter(text__startswith=start))("tea")


def state(instance):
    """All that an instance holds, and those that it was joined to."""
    joined = {name: other and state(other) for name, other in instance._state.fields_cache.items()}
    values = {name: (value, type(value)) for name, value in vars(instance).items() if name != "_state"}
    return type(instance), values, joined, instance._state.db, instance._state.adding


@pytest.mark.parametrize(
    "build",
    [
        lambda low: Row.objects.filter(pk__gt=low).defer("terms").order_by("pk"),
        lambda low: Tenant.objects.filter(pk__gt=low).select_related("parent__parent").order_by("pk"),
        lambda low: Event.objects.filter(pk__gt=low).order_by("pk"),
    ],
)
def test_instances_are_those_that_the_orm_makes(app, build):
    MemoryFactory(tenant=app, metadata={"é": [1.0, None]}, expiration_date="2090-01-01", immutable=True)
    assert [*map(state, prepared(build)(0))] == [*map(state, build(0))] != []


@pytest.mark.parametrize("count", [1, 4, 5, 2500])
def test_inserted_rows_learn_their_own_keys(app, count):
    event = Event.objects.earliest("pk")
    rows = insert(Mention(event=event, ref=f"ref-{n}") for n in range(count))
    assert dict(Mention.objects.filter(ref__startswith="ref-").values_list("pk", "ref")) == {r.pk: r.ref for r in rows}
    assert len({row.pk for row in rows if not row._state.adding}) == count


def test_an_update_writes_only_the_named_fields_of_one_row(db):
    first, _ = insert([Chain(name="a", head="old"), Chain(name="b", head="old")])
    first.length, first.head = 7, "new"
    update(first, "length")
    stored = Chain.objects.filter(name__in="ab").order_by("name").values_list("length", "head")
    assert [*stored] == [(7, "old"), (0, "old")]


@pytest.mark.postgresql
def test_a_statement_that_a_migration_outdates_fails_only_once(transactional_db):
    def retype(kind):
        with closing(connection.copy()) as other, other.cursor() as cursor:
            cursor.execute(f"ALTER TABLE trail_chain ALTER COLUMN length TYPE {kind}")

    lengths = prepared(lambda name: Chain.objects.filter(name=name).values_list("length", flat=True))
    Chain.objects.create(name="a", length=3)
    assert lengths("a") == [3]
    retype("numeric")
    try:
        with pytest.raises(NotSupportedError):
            lengths("a")
        close_old_connections()
        assert lengths("a") == [3]
    finally:
        retype("bigint")
