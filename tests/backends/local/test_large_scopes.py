"""A scope too large to score whole is narrowed to a shortlist first. Here, 20 memories are too many."""

from dataclasses import replace
from importlib import import_module
from itertools import pairwise

import numpy as np
import pytest
from django.db import connection
from django.db.migrations.loader import MigrationLoader
from django.test.utils import CaptureQueriesContext

from memadmin.backends.contract import RELEVANT_SCORE, Remove, Replace, Scope, Search
from memadmin.backends.filters import EVERYTHING, Field, Not, all_of, any_of, equals
from memadmin.backends.local import search
from memadmin.backends.local.approximate_index import postgresql, shortlists, sqlite
from memadmin.backends.local.models import Sketch
from memadmin.backends.local.store import LocalStore
from memadmin.memories.maintenance import fill_vectors
from tests.backends.memories import PROJECT, found, make, put, write

PEANUTS = "I'm allergic to peanuts."


@pytest.fixture(autouse=True)
def _small_limits(monkeypatch):
    monkeypatch.setattr(search, "SMALL_SCOPE", 20)
    monkeypatch.setattr(search, "SHORTLIST_SIZE", 10)


def crowd(store, size=60, **fields):
    return put(store, *(make(f"Took train {number} to work", **fields) for number in range(size)))


def test_a_rare_word_is_found_and_the_total_is_not_passed_off_as_exact(store):
    crowd(store)
    put(store, "Booking XK42Q was refunded")
    ranking = store.search(EVERYTHING, Search("xk42q", 3, RELEVANT_SCORE))
    assert ([hit.memory.text for hit in ranking.hits], ranking.total.exact) == (["Booking XK42Q was refunded"], False)


def test_an_exact_search_counts_every_match(store):
    crowd(store)
    total = store.search(EVERYTHING, Search("train", 3, RELEVANT_SCORE, exact=True)).total
    assert (total.value, total.exact) == (60, True)


def test_a_word_that_is_still_being_typed_is_found(store):
    crowd(store)
    put(store, "Plans an adoption")
    assert found(store, "adoptio", limit=1, typing=True) == ["Plans an adoption"]


@pytest.mark.usefixtures("stores_project")
def test_meaning_is_found_also_when_the_vectors_came_later(model, settings, store):
    name, settings.EMBEDDING_MODEL = settings.EMBEDDING_MODEL, ""
    crowd(store)
    put(store, PEANUTS)
    assert found(store, "dietary restrictions", limit=1, threshold=RELEVANT_SCORE) == []
    settings.EMBEDDING_MODEL = name
    while fill_vectors():
        pass
    assert found(store, "dietary restrictions", limit=1, threshold=RELEVANT_SCORE) == [PEANUTS]


def test_writes_after_a_search_show_in_the_next(store):
    first, second, *_ = crowd(store)
    assert found(store, "cello", limit=3, threshold=RELEVANT_SCORE) == []
    write(store, Replace(first, replace(first, text="Plays the cello")))
    [sold] = put(store, "Sold a cello")
    assert sorted(found(store, "cello", limit=3, threshold=RELEVANT_SCORE)) == ["Plays the cello", "Sold a cello"]
    write(store, Remove(sold), Remove(second))
    assert found(store, "cello", limit=3, threshold=RELEVANT_SCORE) == ["Plays the cello"]


@pytest.mark.parametrize(
    "where",
    [
        equals(Field.USER_ID, "alice"),
        Not(equals(Field.USER_ID, "bob")),
        equals(Field.TAGS, "hers"),
        any_of(equals(Field.TAGS, "hers"), equals(Field.RUN_ID, "none")),
        all_of(equals(Field.APP_ID, "web"), equals(Field.SUBJECT, "alice")),
    ],
)
def test_better_matches_outside_the_filter_or_the_tenant_neither_show_nor_crowd_out(store, where):
    crowd(store, 30, tags=["hers"], app_id="web")
    put(store, make("Has a cello and much else besides", tags=["hers"], app_id="web"))
    put(store, *(make("cello", user_id="bob", app_id="web", id=f"b{number}") for number in range(60)))
    put(store, make("cello", tags=["hers"], app_id="kiosk"))
    put(LocalStore([Scope(2)]), make("cello", project=2, tags=["hers"], app_id="web"))
    web = LocalStore([Scope(PROJECT, frozenset({"web"}))])
    assert found(web, "cello", where, limit=3, threshold=RELEVANT_SCORE) == ["Has a cello and much else besides"]


@pytest.mark.postgresql
@pytest.mark.parametrize("where", [equals(Field.USER_ID, "alice"), equals(Field.SUBJECT, "alice", "carol")])
def test_other_people_do_not_use_up_a_lookup(monkeypatch, store, where):
    monkeypatch.setattr(shortlists, "_POSTINGS_IN_POSTGRESQL", 20)
    put(store, *(make("cello", user_id="bob", id=f"b{number}") for number in range(60)))
    crowd(store)
    put(store, "Has a cello")
    assert found(store, "cello", where, limit=3, threshold=RELEVANT_SCORE) == ["Has a cello"]


@pytest.mark.postgresql
def test_a_word_that_only_later_memories_share_does_not_use_up_the_others_lookup(monkeypatch, store):
    monkeypatch.setattr(shortlists, "_POSTINGS_IN_POSTGRESQL", 40)
    monkeypatch.setattr(shortlists.ShortlistRequest, "shares", np.zeros(2))  # The sample has neither word.
    crowd(store)
    put(store, "Has a cello")
    assert "Has a cello" in found(store, "train cello", limit=5)


@pytest.mark.postgresql
def test_a_lone_rare_word_is_looked_up_once(store):
    crowd(store)
    put(store, "Has a cello")
    with CaptureQueriesContext(connection) as queries:
        assert found(store, "cello", threshold=RELEVANT_SCORE) == ["Has a cello"]
    assert sum("tsquery" in query["sql"] for query in queries) == 1


@pytest.mark.postgresql
def test_a_lookup_is_spelled_as_its_index_is(store):
    crowd(store)
    with CaptureQueriesContext(connection) as queries:
        found(store, "cello")
    lookup = next(query["sql"] for query in queries if "tsquery" in query["sql"])
    with connection.cursor() as cursor:
        cursor.execute("SET LOCAL enable_seqscan = off")
        cursor.execute(f"EXPLAIN {lookup}")
        assert "sketch_by_tokens" in str(cursor.fetchall())


def test_several_projects_are_searched_as_one(db):
    both = LocalStore([Scope(1), Scope(2)])
    for project in (2, 1):
        crowd(both, 30, project=project)
        put(both, make(f"Cello in project {project}", project=project))
    assert len(found(both, "cello", limit=3, threshold=RELEVANT_SCORE)) == 2


@pytest.mark.parametrize("text", ['"a" OR * NEAR(', "' | !(", "東京 🙂", "?!", "x" * 5000])
def test_a_query_is_only_text(store, text):
    crowd(store)
    assert len(found(store, text, limit=3, typing=True)) == 3


def test_memories_stored_before_sketches_existed_get_theirs(store):
    crowd(store)
    put(store, "Plays the cello")
    Sketch.objects.all().delete()
    migration = import_module("memadmin.backends.local.migrations.0005_sketch_stored_rows")
    state = MigrationLoader(connection).project_state(("local", "0004_sketches"))
    migration.sketch_rows(state.apps, connection.schema_editor())
    assert found(store, "cello", limit=1, threshold=RELEVANT_SCORE) == ["Plays the cello"]


def test_tidying_drops_deleted_memories_from_the_cache(store):
    def cached():
        return len(sqlite.compare_signs(store.scopes, EVERYTHING, None)[0])

    memories = crowd(store)
    assert cached() == 60
    write(store, *map(Remove, memories[10:50]))
    sqlite.prune_cache()
    assert cached() == 20


@pytest.mark.parametrize(("count", "size"), [(0, 3), (3, 3), (4, 3), (100, 3), (12_000, 6000)])
def test_sketches_are_tried_once_each_and_the_best_first(count, size):
    estimates = np.random.default_rng(count).integers(0, 9, count)
    groups = [each for each in shortlists._iter_best_first(estimates, size) if len(each)]
    assert sorted(place for each in groups for place in each) == list(range(count))
    assert all(estimates[one].min() >= estimates[other].max() for one, other in pairwise(groups))


@pytest.mark.postgresql
@pytest.mark.parametrize(("others", "looked_up"), [(15, False), (200, True)])
def test_another_apps_words_move_no_score_whether_or_not_the_app_is_looked_up(monkeypatch, store, others, looked_up):
    def scores():
        with connection.cursor() as cursor:
            cursor.execute("ANALYZE local_row")
        return {hit.memory.text: hit.score for hit in web.search(EVERYTHING, Search("cello viola", 2, 0)).hits}

    monkeypatch.setattr(shortlists, "_RARE", 20)
    web = LocalStore([Scope(PROJECT, frozenset({"web"}))])
    crowd(store, app_id="web")
    put(store, make("Has a cello", app_id="web"), make("Sold an old viola", app_id="web"))
    alone = scores()
    put(store, *(make("cello", app_id="kiosk", id=f"k{number}") for number in range(others)))
    with CaptureQueriesContext(connection) as queries:
        assert scores() == pytest.approx(alone, abs=0.002)
    lookups = "".join(query["sql"] for query in queries if "tsquery" in query["sql"])
    assert (postgresql._make_lexeme(Field.APP_ID, "web") in lookups) == looked_up
