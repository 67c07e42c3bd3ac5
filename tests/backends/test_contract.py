"""What every backend must do."""

from dataclasses import replace
from datetime import timedelta

import pytest

from memadmin.backends.contract import Add, Count, Remove, Replace, Scope, Search, Status
from memadmin.backends.filters import (
    EVERYTHING,
    And,
    Condition,
    Field,
    Not,
    Op,
    Or,
    build_expired_filter,
    equals,
    present,
)
from memadmin.backends.serialization import to_row
from memadmin.core.errors import Invalid
from tests.backends.memories import PROJECT, found, listed, make, put, write

pytestmark = pytest.mark.sql

WEB = Scope(PROJECT, frozenset({"web"}))


def kept(backend, memory):
    """Its row, less what a backend may set for itself."""
    own = {"id": backend.capabilities.remote and not memory.namespace, "updated_at": backend.capabilities.remote}
    return {name: value for name, value in to_row(memory).items() if not own.get(name)}


def test_a_memory_comes_back_with_every_field(backend):
    memory = make(
        " Zoë\nlikes 茶 ",
        agent_id="bot",
        run_id="r1",
        app_id="web",
        categories=["food", "Food"],
        metadata={"n": 1, "deep": {"list": [None, True, 2.5]}},
        updated_at="2025-04-01T10:00:00.000001Z",
        expiration_date="2030-01-02",
        immutable=True,
    )
    [stored] = put(backend, memory)
    assert [kept(backend, each) for each in backend.get([stored.key])] == [kept(backend, memory)]


@pytest.mark.parametrize("content", [{"a": [1]}, [], "1", "null", "", 0, False, 2.5])
def test_a_record_keeps_any_content(backend, content):
    record = make(None, namespace="agent:bot", content=content, tags=["x"], embedding=[0.5, 1], expires_at=1)
    [stored] = put(backend, record)
    assert repr(kept(backend, backend.get([stored.key])[0])) == repr(kept(backend, record))


def test_get_keeps_the_order_asked_for_and_skips_what_is_missing(backend):
    first, second = put(backend, "One", "Two")
    assert backend.get([second.key, "missing", first.key]) == [second, first]


def test_a_key_can_be_worked_out_from_the_public_id(backend):
    [stored] = put(backend, make(id="m1", app_id="web"))
    assert backend.key_for(PROJECT, "web", None, stored.id) == stored.key
    assert (stored.origin if backend.capabilities.remote else stored.id) == "m1"


def test_staging_alone_changes_nothing(backend):
    backend.stage([Add(make())])
    assert backend.count(EVERYTHING) == Count(0)


def test_a_taken_id_is_not_overwritten(backend):
    outcomes = write(backend, Add(make("One", id="m1")), Add(make("Two", id="m1")))
    outcomes += write(backend, Add(make("Three", id="m1")))
    assert [outcome.status for outcome in outcomes] == [Status.DONE, Status.EXISTS, Status.EXISTS]
    assert listed(backend) == {"One"}


def test_an_id_is_unique_only_within_its_app_and_namespace(backend):
    put(backend, make(id="m1"), make(id="m1", app_id="web"), make(id="m1", namespace="n"))
    assert backend.count(EVERYTHING) == Count(3)
    assert backend.count(equals(Field.ID, "m1")) == Count(1 if backend.capabilities.remote else 3)


def test_adding_once_skips_the_same_text_only_in_the_same_scope(backend):
    [first] = put(backend, "Likes tea")
    again, bobs = write(backend, Add(make("Likes tea "), once=True), Add(make("Likes tea", user_id="bob"), once=True))
    assert (again.status, again.memory, bobs.status) == (Status.EXISTS, first, Status.DONE)


def test_the_text_of_an_expired_memory_is_added_again_where_a_store_can_keep_it_twice(backend):
    put(backend, make(expiration_date="2020-01-01"))
    [outcome] = write(backend, Add(make(), once=True))
    expected = (Status.EXISTS, True) if backend.capabilities.title == "Mem0 Platform" else (Status.DONE, False)
    assert (outcome.status, outcome.memory.expired) == expected


def test_a_replacement_is_all_that_lists_filters_and_searches_see(backend):
    [old] = put(backend, make("Lives in Austin", metadata={"state": "TX"}))
    [outcome] = write(backend, Replace(old, replace(old, text="Lives in Boston", metadata={"state": "MA"})))
    assert (outcome.status, outcome.before) == (Status.DONE, old)
    assert found(backend, "Austin") == ["Lives in Boston"]
    assert listed(backend, Condition(Field.METADATA, Op.IN, ("TX",), "state")) == set()
    assert listed(backend, Condition(Field.METADATA, Op.IN, ("MA",), "state")) == {"Lives in Boston"}


def test_a_replacement_of_a_stale_read_is_refused(backend):
    [old] = put(backend, "One")
    first, second = write(backend, Replace(old, replace(old, text="Two")), Replace(old, replace(old, text="Three")))
    assert (first.status, second.status, second.memory.text) == (Status.DONE, Status.STALE, "Two")
    assert listed(backend) == {"Two"}


def test_a_removal_reports_the_memory_as_it_last_stood(backend):
    [old] = put(backend, "One")
    write(backend, Replace(old, replace(old, text="Two")))
    [outcome] = write(backend, Remove(old))
    assert (outcome.status, outcome.memory.text) == (Status.DONE, "Two")
    assert (backend.get([old.key]), listed(backend), found(backend, "Two")) == ([], set(), [])


def test_a_removed_memory_cannot_be_replaced_or_removed_again(backend):
    [old] = put(backend, "One")
    outcomes = write(backend, Remove(old), Replace(old, replace(old, text="Two")), Remove(old))
    assert [outcome.status for outcome in outcomes] == [Status.DONE, Status.STALE, Status.STALE]
    assert listed(backend) == set()


@pytest.mark.parametrize(
    "where",
    [EVERYTHING, Or((equals(Field.APP_ID, "kiosk"), present(Field.USER_ID))), Not(equals(Field.APP_ID, "other"))],
)
def test_no_read_leaves_the_scope(open_backend, where):
    ours, *others = put(
        open_backend(Scope(PROJECT)),
        make("Our tea", app_id="web"),
        make("Kiosk tea", app_id="kiosk"),
        make("Capital tea", app_id="WEB"),
        make("Project tea"),
    )
    backend = open_backend(WEB)
    assert backend.get([memory.key for memory in [ours, *others]]) == [ours]
    assert (listed(backend, where), found(backend, "tea", where)) == ({"Our tea"}, ["Our tea"])
    assert (backend.count(where), list(backend.keys(where))) == (Count(1), [(PROJECT, ours.key)])
    assert [group.count for group in backend.groups(where, Field.USER_ID)] == [1]


def test_a_backend_with_no_apps_sees_nothing(backend, open_backend):
    put(backend, "Likes tea")
    assert listed(open_backend(Scope(PROJECT, frozenset()))) == set()


def test_no_write_leaves_the_scope(backend, open_backend):
    ours, theirs = put(backend, make("Ours", app_id="web"), make("Theirs", app_id="kiosk"))
    moved = replace(ours, app_id="kiosk", id=theirs.id)
    for change in (Add(make(app_id="kiosk")), Remove(theirs), Replace(theirs, theirs), Replace(ours, moved)):
        with pytest.raises(ValueError, match=r"outside|move"):
            write(open_backend(WEB), change)
    assert listed(backend) == {"Ours", "Theirs"}


def test_and_needs_both_owners_and_or_needs_either(backend):
    put(backend, make("User"), make("Agent", user_id=None, agent_id="bot"), make("Both", agent_id="bot"))
    owners = (equals(Field.USER_ID, "alice"), equals(Field.AGENT_ID, "bot"))
    assert listed(backend, And(owners)) == {"Both"}
    assert listed(backend, Or(owners)) == {"User", "Agent", "Both"}


def test_an_empty_list_of_choices_matches_nothing(backend):
    put(backend, "Likes tea")
    assert listed(backend, Or(())) == listed(backend, equals(Field.USER_ID)) == set()


def test_a_range_on_metadata_compares_numbers_only_with_numbers(backend):
    put(backend, *(make(repr(value), metadata={"priority": value}) for value in (1, 3, 5.5, 10, "7", True, None, [9])))
    assert listed(backend, Condition(Field.METADATA, Op.GTE, 3, "priority")) == {"3", "5.5", "10"}


def test_not_matches_a_memory_that_lacks_the_field(backend):
    put(backend, make("Bot's", agent_id="bot", metadata={"k": 1}), make("Bare"))
    assert listed(backend, Not(equals(Field.AGENT_ID, "bot"))) == {"Bare"}
    assert listed(backend, Not(Condition(Field.METADATA, Op.GT, 0, "k"))) == {"Bare"}


def test_a_category_in_the_metadata_counts(backend):
    put(backend, make("Field", categories=["food"]), make("Metadata", metadata={"category": "food"}), "Neither")
    assert listed(backend, equals(Field.CATEGORIES, "food")) == {"Field", "Metadata"}


def test_a_date_is_live_through_its_last_day_and_a_time_is_not(backend, time_machine):
    time_machine.move_to("2025-06-01T23:59:59Z", tick=False)
    memories = put(
        backend,
        make("Today", expiration_date="2025-06-01"),
        make("Yesterday", expiration_date="2025-05-31"),
        make("Now", namespace="n", expires_at="2025-06-01T23:59:59Z"),
        make("Never"),
    )
    assert (
        listed(backend, build_expired_filter())
        == {memory.text for memory in memories if memory.expired}
        == {"Yesterday", "Now"}
    )
    assert listed(backend, Not(build_expired_filter())) == {"Today", "Never"}


@pytest.mark.parametrize("oldest_first", [False, True])
def test_pages_give_each_memory_once_in_order_even_when_times_tie(backend, oldest_first):
    times = ["1000-01-01", "1969-12-31T23:59:59.5Z", "2025-01-01", "9999-12-31T23:59:59.999999Z"]
    stored = put(backend, *(make(f"Fact {n}", created_at=times[n % 4]) for n in range(12)))
    pages = [backend.page(EVERYTHING, limit=2, oldest_first=oldest_first)]
    while pages[-1].more:
        pages.append(backend.page(EVERYTHING, limit=2, cursor=pages[-1].cursors[-1], oldest_first=oldest_first))
    seen = [memory for page in pages for memory in page.memories]
    assert len(pages) == 6
    assert sorted(memory.key for memory in seen) == sorted(memory.key for memory in stored)
    assert [memory.created_at for memory in seen] == sorted((m.created_at for m in stored), reverse=not oldest_first)
    assert backend.page(EVERYTHING, limit=3, offset=4, oldest_first=oldest_first).memories == seen[4:7]


def test_a_walk_gives_every_match_once(backend):
    put(backend, "One", "Two", make("Bob's", user_id="bob"))
    walked = [memory.text for some in backend.walk(equals(Field.USER_ID, "alice")) for memory in some]
    assert sorted(walked) == ["One", "Two"]


def test_a_backends_own_history_is_oldest_first(backend):
    [old] = put(backend, "One")
    write(backend, Replace(old, replace(old, text="Two")))
    expected = [("ADD", "One"), ("UPDATE", "Two")] if backend.capabilities.remote else []
    assert [(entry.event, entry.new_text) for entry in backend.history(old)] == expected


def test_a_replacement_can_take_fields_away(backend):
    [old] = put(backend, make(app_id="web", metadata={"a": 1, "b": 2}, categories=["x"], expiration_date="2999-01-01"))
    bare = replace(old, metadata={"a": 1}, categories=(), expiration_date=None)
    write(backend, Replace(old, bare))
    assert [kept(backend, each) for each in backend.get([old.key])] == [kept(backend, bare)]


def test_metadata_named_like_a_field_stays_metadata(backend):
    metadata = {"user_id": "bob", "agent_id": "x", "app_id": "kiosk", "data": 1, "role": "chef", "none": None}
    [stored] = put(backend, make(metadata=metadata))
    assert (stored.user_id, stored.agent_id, stored.app_id, stored.metadata) == ("alice", None, None, metadata)


def test_a_memory_is_found_by_the_person_that_it_came_from(backend):
    put(backend, "Said", make("Noted", user_id=None, agent_id="bot", subject="alice"), make("Bob's", user_id="bob"))
    put(backend, make("Recorded", user_id=None, namespace="n", subject="alice"))
    assert listed(backend, equals(Field.SUBJECT, "alice")) == {"Said", "Noted", "Recorded"}


def test_a_star_is_no_wildcard(backend):
    put(backend, make(agent_id="bot", run_id="r1", app_id="web"))
    for field in (Field.USER_ID, Field.AGENT_ID, Field.RUN_ID, Field.APP_ID, Field.SUBJECT):
        assert (list(backend.keys(equals(field, "*"))), found(backend, "tea", equals(field, "*"))) == ([], [])


def test_writes_between_pages_neither_repeat_nor_skip_a_memory(backend):
    put(backend, *(f"Fact {n}" for n in range(4)))
    first = backend.page(EVERYTHING, limit=2)
    edited, removed = first.memories
    write(backend, Replace(edited, replace(edited, text="Edited")), Remove(removed), Add(make(created_at="2026-01-01")))
    rest = backend.page(EVERYTHING, limit=9, cursor=first.cursors[-1])
    assert sorted(memory.text for memory in first.memories + rest.memories) == [f"Fact {n}" for n in range(4)]


@pytest.mark.parametrize("cursor", ["nonsense", "1.2.3", "9" * 30 + ".1"])
def test_a_damaged_cursor_is_refused(backend, cursor):
    with pytest.raises(Invalid, match="first page"):
        backend.page(EVERYTHING, limit=1, cursor=cursor)


@pytest.mark.parametrize("limit", [1, 3, 4])
def test_ranked_pages_give_each_hit_once_even_when_scores_tie(backend, limit):
    texts = [*["Green tea"] * 4, *["Tea and toast at noon"] * 4, *["Coffee"] * 3]
    put(backend, *(make(text, run_id=f"r{n}") for n, text in enumerate(texts)))
    whole = backend.search(EVERYTHING, Search("green tea", 100))
    seen, after = [], None
    while hits := backend.search(EVERYTHING, Search("green tea", limit, after=after)).hits:
        seen += hits
        after = (hits[-1].score, hits[-1].tiebreak)
    assert whole.total == Count(11)
    assert seen == whole.hits == sorted(whole.hits, key=lambda hit: (-hit.score, hit.memory.handle))


def test_a_search_counts_all_that_reach_the_threshold_not_only_the_page(backend):
    put(backend, "Green tea", "Black tea", "Mint tea", "Owns a bicycle")
    ranking = backend.search(EVERYTHING, Search("tea", 2, threshold=0.3))
    assert (len(ranking.hits), ranking.total) == (2, Count(3))
    assert all(0.3 <= hit.score <= 1 for hit in ranking.hits)


def test_a_filter_applies_before_a_searchs_limit(backend):
    put(backend, *(f"Tea {n}" for n in range(5)), make("Sometimes has a cup of tea at work", user_id="bob"))
    assert found(backend, "tea", equals(Field.USER_ID, "bob"), limit=1) == ["Sometimes has a cup of tea at work"]


def test_groups_keep_the_same_id_in_two_apps_apart(backend):
    early = make("One", app_id="web")
    late = make("Two", app_id="web", created_at=early.created_at + timedelta(days=1))
    early, late, alone, _ = put(backend, early, late, make("Three"), make("Ownerless", user_id=None, agent_id="bot"))
    groups = {(g.app_id, g.value): (g.count, g.first, g.last) for g in backend.groups(EVERYTHING, Field.USER_ID)}
    assert groups == {
        ("web", "alice"): (2, early.created_at, late.updated_at),
        (None, "alice"): (1, alone.created_at, alone.updated_at),
    }
