import re

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from memadmin.core.access import COMMAND
from memadmin.memories.write import expiry
from memadmin.people import aliases
from memadmin.people.models import Person

pytestmark = pytest.mark.sql

RECORDS = [
    {"id": "a", "observed_at": 1000, "text": "Die Straße in İzmir", "tags": ["x", "y"], "user_id": "alice"},
    {"id": "c", "observed_at": 2000, "text": "ΟΔΟΣ of green tea", "tags": ["X"], "content": {"hidden": "needle"}},
    {"id": "b", "observed_at": 2000, "content": {"note": 'A "Needle"'}, "class": "Working", "user_id": "bob"},
    {"id": "d", "observed_at": 500, "text": "black tea", "kind": "Fact", "tags": ["y"]},
    {"id": "e", "namespace": "elsewhere", "text": "tea", "tags": ["x"]},
]
QUERIES = [
    ({}, "cbad"),
    ({"classes": [], "kinds": None, "tags_any": [], "tags_all": [], "limit": None, "text_contains": ""}, "cbad"),
    ({"order": "asc"}, "dabc"),
    ({"limit": 2, "offset": 1}, "ba"),
    ({"classes": ["WORKING", "semantic"]}, "b"),
    ({"kinds": ["Fact"]}, "d"),
    ({"kinds": ["fact"]}, ""),
    ({"tags_any": ["x", "y"]}, "ad"),
    ({"tags_all": ["x", "y"]}, "a"),
    ({"since": 1000, "until": 2000}, "cba"),
    ({"until": 0}, ""),
    ({"text_contains": "STRASSE IN IZMIR"}, "a"),
    ({"text_contains": "οδος "}, "c"),
    ({"text_contains": 'a "needle"'}, "b"),
    ({"text_contains": "needle"}, "b"),
    ({"text_contains": "black", "limit": 1}, "d"),
    ({"user_id": "alice"}, "a"),
    ({"user_id": "alice", "tags_any": ["X"]}, ""),
    ({"query": "green tea", "limit": 2}, "cd"),
    ({"query": "green tea", "limit": 1, "offset": 1}, "d"),
    ({"query": "green tea", "limit": 1, "text_contains": "black"}, "d"),
]


def test_every_condition_narrows_alike_on_every_backend(backend, bot):
    for record in RECORDS:
        bot.remember(**record)
    assert [(query, "".join(bot.ids(**query))) for query, _ in QUERIES] == QUERIES


def test_a_persons_records_are_found_and_replaced_under_any_of_their_ids(backend, bot):
    bot.remember(id="a", user_id="discord-7", observed_at=1)
    bot.remember(id="b", user_id="alice", observed_at=2)
    aliases.link_alias(COMMAND, Person.objects.get(user_id="alice").digest, "discord-7")
    assert bot.remember(id="b", user_id="discord-7", text="again")["user_id"] == "alice"
    assert bot.remember(id="a", user_id="alice", observed_at=3)["observed_at"] == 3
    assert bot.ids(user_id="alice") == bot.ids(user_id="discord-7") == ["b", "a"]


def test_twenty_come_by_default_and_the_key_can_be_renamed(bot):
    bot.signal([{"type": "ai.tool.result", "id": n} for n in range(21)])
    assert len(bot.post("/agent/v1/recall", {"memory_result_key": "found"})["found"]) == 20
    assert bot.post("/agent/v1/remember", {"id": "r", "memory_result_key": "saved"})["saved"] == "r"


@pytest.mark.parametrize(
    ("field", "value"),
    [
        *[("classes", ["dream"]), ("kinds", "a"), ("tags_all", [None]), ("since", "x"), ("order", "up")],
        *[("limit", 0), ("limit", 1001), ("limit", True), ("offset", -1), ("tags", ["a"]), ("source", "/a")],
        ("tags_all", list(map(str, range(201)))),
    ],
)
def test_a_bad_condition_is_named(bot, field, value):
    assert f"`{field}`" in bot.post("/agent/v1/recall", {field: value}, 400)["detail"]


def test_the_most_tags_can_all_be_asked_for(bot):
    tags = list(map(str, range(200)))
    bot.remember(id="r", tags=tags)
    assert bot.ids(tags_all=tags) == ["r"]
    assert bot.ids(tags_all=[*tags[1:], "another"]) == []


@pytest.mark.postgresql
def test_many_tags_are_not_planned_as_so_many_joins(bot):
    with CaptureQueriesContext(connection) as queries:
        bot.recall(tags_all=list(map(str, range(20))))
    [sql] = [query["sql"] for query in queries if "local_facet" in query["sql"]]
    with connection.cursor() as cursor:
        cursor.execute(f"EXPLAIN {sql}")
        assert not re.search("Join|Nested Loop", str(cursor.fetchall()))


@pytest.mark.sqlite
def test_recall_and_pruning_read_only_their_own_index(bot):
    reads = {
        "namespace": bot.recall,
        "subject": lambda: bot.recall(user_id="alice"),
        "id": lambda: bot.forget(id="r"),
        "expiry": expiry.prune_local_records,
    }
    for index, read in reads.items():
        with CaptureQueriesContext(connection) as queries:
            read()
        [sql] = [query["sql"] for query in queries if 'FROM "local_row"' in query["sql"]]
        with connection.cursor() as cursor:
            plan = str(cursor.execute(f"EXPLAIN QUERY PLAN {sql}").fetchall())
        assert set(re.findall(r"SCAN|row_by_\w+", plan)) == {f"row_by_{index}"}
        assert index != "namespace" or "TEMP B-TREE" not in plan
