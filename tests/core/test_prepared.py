from datetime import UTC, date, datetime

import pytest

from memadmin.backends.local.models import Row
from memadmin.core.prepared import prepared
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
