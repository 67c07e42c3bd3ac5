"""A read costs what its scope holds, not what the store holds."""

import re
from datetime import UTC, datetime

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from memadmin.backends.contract import Count, Scope, Search
from memadmin.backends.filters import EVERYTHING, Condition, Field, Op, all_of, any_of, build_expired_filter, equals
from memadmin.backends.local.store import LocalStore
from memadmin.core.times import EPOCH
from memadmin.memories.read.scopes import HAS_USER_ID, keep_people_apart
from tests.backends.memories import make, put

PROJECT, APP = [Scope(1)], [Scope(1, frozenset({"web"}))]
PROJECTS, MIXED = [Scope(1), Scope(2)], [*APP, Scope(2)]
ALICE, BOT = equals(Field.USER_ID, "alice"), equals(Field.AGENT_ID, "bot")

pytestmark = [pytest.mark.django_db, pytest.mark.sqlite]  # These read SQLite's query plans.


def plan(read):
    with CaptureQueriesContext(connection) as queries:
        read()
    with connection.cursor() as cursor:
        return "\n".join(row[-1] for row in cursor.execute(f"EXPLAIN QUERY PLAN {queries[0]['sql']}").fetchall())


def steps(read):
    """How many instructions SQLite runs."""
    ticks = []
    connection.connection.set_progress_handler(lambda: ticks.append(1), 1)
    try:
        read()
    finally:
        connection.connection.set_progress_handler(None, 1)
    return len(ticks)


@pytest.mark.parametrize("scopes", [PROJECT, APP, PROJECTS, MIXED], ids=["project", "app", "projects", "mixed"])
@pytest.mark.parametrize(
    ("where", "index"),
    [
        (ALICE, "user"),
        (all_of(BOT, ALICE), "user"),
        (any_of(BOT, ALICE), "user"),
        (equals(Field.USER_ID, "alice", "bob"), "user"),
        (equals(Field.SUBJECT, "alice"), "subject"),
        (all_of(BOT, equals(Field.RUN_ID, "r1")), "run"),
        (BOT, "user"),  # An agent's own memories are few beside its people's.
        (all_of(BOT, HAS_USER_ID), "agent"),
        (equals(Field.ID, "m1", "m2"), "id"),
        (all_of(ALICE, equals(Field.KIND, "note"), Condition(Field.UPDATED_AT, Op.GT, EPOCH)), "user"),
    ],
)
def test_a_search_and_a_page_take_the_narrowest_index(scopes, where, index):
    store, where = LocalStore(scopes), keep_people_apart(where)
    for read in (lambda: store.search(where, Search("tea", 10)), lambda: store.page(where, limit=10)):
        assert set(re.findall(r"SCAN|row_(?:by|of)_\w+", plan(read))) == {f"row_by_{index}"}


@pytest.mark.parametrize("scopes", [PROJECT, APP, PROJECTS, MIXED], ids=["project", "app", "projects", "mixed"])
@pytest.mark.parametrize("oldest_first", [False, True])
def test_a_page_costs_no_more_as_the_store_grows(scopes, oldest_first):
    store, costs = LocalStore(scopes), []
    for numbers in (range(30), range(30, 200)):
        times = [1_700_000_000 + n for n in numbers]
        put(LocalStore(PROJECTS), *(make(project=1 + at % 2, app_id="web", created_at=at) for at in times))
        cursor = store.page(EVERYTHING, limit=1, offset=len(numbers) // 4, oldest_first=oldest_first).cursors[0]
        costs.append(steps(lambda at=cursor: store.page(EVERYTHING, limit=3, cursor=at, oldest_first=oldest_first)))
    assert costs[1] < costs[0] * 1.5


@pytest.mark.parametrize(
    "where",
    [
        equals(Field.TAGS, "rare"),
        Condition(Field.METADATA, Op.IN, (7,), "ticket"),
        Condition(Field.METADATA, Op.GT, 3, "ticket"),
        equals(Field.KIND, "note"),
        equals(Field.MEMORY_CLASS, "working"),
        equals(Field.NAMESPACE, "notes"),
        Condition(Field.UPDATED_AT, Op.LT, datetime(2002, 1, 1, tzinfo=UTC)),
        build_expired_filter(),
    ],
)
def test_what_few_memories_have_costs_no_more_as_the_store_grows(where):
    store, costs = LocalStore(APP), []
    labels = {"kind": "note", "class": "working", "namespace": "notes", "tags": ["rare"]}
    times = {"created_at": "2001-01-01", "updated_at": "2001-01-01", "expiration_date": "2001-02-01"}
    put(store, make(app_id="web", metadata={"ticket": 7}, **labels, **times))
    for size in (20, 200):
        put(store, *(make(f"{size} {n}", app_id="web", tags=["usual"], metadata={"turn": 0}) for n in range(size)))
        costs.append(steps(lambda: (store.page(where, limit=3), store.count(where))))
    assert store.count(where).value == 1
    assert costs[1] < costs[0] * 1.5


def test_a_page_stops_counting_and_says_so(monkeypatch):
    monkeypatch.setattr("memadmin.backends.querysets.COUNT_LIMIT", 2)
    put(LocalStore(PROJECT), "Tea", "Coffee", "Cocoa")
    assert LocalStore(PROJECT, brief=True).count(EVERYTHING) == Count(2, exact=False)
    assert LocalStore(PROJECT).count(EVERYTHING) == Count(3)
