"""How often a call waits for PostgreSQL, which is what a distant database multiplies."""

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from tests.api.caller import Caller

pytestmark = [pytest.mark.postgresql, pytest.mark.django_db(transaction=True)]


def count_round_trips(call):
    with CaptureQueriesContext(connection) as queries:  # It has BEGIN and COMMIT too.
        call()
    return len(queries)


@pytest.mark.parametrize("infer", [True, False])
@pytest.mark.parametrize(
    ("level", "app_id", "expected"), [("app", "web", 9), ("project", None, 9), ("project", "web", 10)]
)
def test_an_add_takes_at_most_ten_round_trips(request, app, level, app_id, expected, infer):
    api = Caller(request.getfixturevalue(level))
    body = {"user_id": "ann", "app_id": app_id, "infer": infer, "metadata": {"channel": "chat"}}
    for text in ("Is new here", "Has been here before"):
        assert (
            count_round_trips(lambda text=text: api.post("/v3/memories/add/", {"messages": text, **body})) == expected
        )


@pytest.mark.parametrize("level", ["app", "project"])
def test_a_search_takes_four_round_trips(request, app, level):
    api = Caller(request.getfixturevalue(level))
    api.post("/v3/memories/add/", {"messages": "Likes tea", "user_id": "ann", "app_id": "web"})
    found = []
    body = {"query": "tea", "filters": {"user_id": "ann", "app_id": "web"}}
    assert count_round_trips(lambda: found.extend(api.post("/v3/memories/search/", body)["results"])) == 4
    assert len(found) == 1
