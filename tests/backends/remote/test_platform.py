"""The quirks of Mem0 Platform."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from memadmin.backends.contract import Add, Count, Remove, Replace, Status
from memadmin.backends.filters import EVERYTHING, NOT_MERGED, Condition, Field, Op, all_of, equals
from memadmin.backends.remote import writes
from memadmin.core.errors import Unavailable
from tests.backends.memories import found, listed, make, put, write
from tests.fakes import ALWAYS

SAID = [{"role": "user", "content": "Keeps bees. Likes tea."}]


def fill(platform, count, page_cap):
    platform.page_cap, start = page_cap, datetime(2025, 1, 1, tzinfo=UTC)
    return [platform.seed(f"Fact {n}", created_at=start + timedelta(hours=n)) for n in range(count)]


def walked(store, where=EVERYTHING):
    return sorted(memory.text for some in store.walk(where) for memory in some)


def test_a_listing_goes_on_past_a_page(platform, store_on):
    fill(platform, 148, 100)
    assert (walked(store_on(platform)), store_on(platform).count(EVERYTHING)) == (platform.texts(), Count(148))


@pytest.mark.parametrize("status", [500, 404, 200])
def test_a_failure_in_the_middle_of_paging_never_passes_for_the_whole(platform, store_on, status):
    fill(platform, 25, 10)
    for read in (walked, listed, lambda store: store.count(equals(Field.USER_ID, "alice"))):
        platform.mend()
        platform.fail(status, path=platform.LISTING, after=1, times=ALWAYS)
        with pytest.raises(Unavailable):
            read(store_on(platform))


def test_a_delete_between_two_pages_makes_no_memory_slip_past(platform, store_on):
    first = min(fill(platform, 25, 10), key=lambda row: row["id"])
    platform.before(lambda: platform.remove(first), path=platform.LISTING, after=1)
    assert set(walked(store_on(platform))) >= set(platform.texts())


def test_a_walk_that_deletes_as_it_goes_reaches_every_memory(platform, store_on):
    fill(platform, 150, 5)
    for some in store_on(platform).walk(EVERYTHING):
        platform.remove(*(platform.rows[memory.key] for memory in some))
    assert platform.texts() == []


def test_a_listing_that_never_adds_up_fails(platform, store_on):
    page = {"count": 5, "next": "more", "results": [platform.seed("One")]}
    platform.fail(200, body=page, path=platform.LISTING, times=ALWAYS)
    with pytest.raises(Unavailable, match="incomplete"):
        walked(store_on(platform))


def test_a_page_stops_early_and_says_so_where_the_listing_has_no_order(platform, store_on):
    fill(platform, 120, 10)
    store = store_on(platform, brief=True)
    assert store.count(equals(Field.USER_ID, "alice")) == Count(30, exact=False)
    assert (len(store.page(EVERYTHING, limit=5).memories), store.cut_short) == (5, True)


def test_a_listing_that_is_newest_first_is_read_only_as_far_as_the_page_needs(platform, store_on):
    fill(platform, 300, 60)
    platform.newest_first = True
    store = store_on(platform, brief=True)
    first = store.page(EVERYTHING, limit=2)
    second = store.page(EVERYTHING, limit=2, cursor=first.cursors[-1])
    assert [memory.text for memory in first.memories + second.memories] == [f"Fact {n}" for n in (299, 298, 297, 296)]
    assert (len(platform.requests), store.cut_short) == (4, False)  # Each page also asks which are current.


def test_merged_memories_are_listed_unless_the_filter_leaves_them_out(platform, store_on):
    platform.seed("Likes tea and toast")
    platform.seed("Likes tea", lifecycle_state="merged")
    store, alice = store_on(platform), equals(Field.SUBJECT, "alice")
    assert listed(store, all_of(alice, NOT_MERGED)) == {"Likes tea and toast"}
    assert listed(store, alice) == {"Likes tea and toast", "Likes tea"}
    assert (walked(store, alice), len(list(store.keys(alice)))) == (platform.texts(), 2)


def test_a_delete_is_pending_while_the_memory_still_shows(platform, store_on):
    [memory] = put(store_on(platform), "Likes tea")
    platform.hold()
    assert write(store_on(platform), Remove(memory))[0].status is Status.PENDING
    platform.release()
    assert store_on(platform).get([memory.key]) == []


@pytest.mark.parametrize(("failed", "facts"), [(False, 2), (True, 0)])
def test_an_inferred_add_is_pending_until_its_event_ends(platform, store_on, failed, facts):
    client = store_on(platform).client
    platform.hold()
    receipt = client.add(make(), SAID)
    assert client.poll_event(receipt.event) == receipt
    platform.before(lambda: platform.release(failed=failed), path="/event/", after=1)
    ended = writes.wait_for_add(client, receipt)
    assert (ended.event, ended.failed, len(ended.added)) == ("", failed, facts)


def test_a_fact_from_the_agents_reply_goes_to_its_person(platform, store_on):
    store = store_on(platform)
    store.client.add(make(agent_id="bot"), [{"role": "assistant", "content": "Suggested tea"}])
    [memory] = store.page(equals(Field.SUBJECT, "alice"), limit=5).memories
    assert (memory.user_id, memory.agent_id) == ("alice", None)


def test_the_same_text_under_another_id_is_reported_as_already_there(platform, store_on):
    first, second = write(store_on(platform), Add(make(id="m1")), Add(make(id="m2")))
    assert (second.status, second.memory) == (Status.EXISTS, first.memory)


def test_records_with_the_same_content_are_both_kept(platform, store_on):
    put(store_on(platform), *(make(None, id=name, namespace="n", content={"a": 1}) for name in ("r1", "r2")))
    assert store_on(platform).count(equals(Field.NAMESPACE, "n")) == Count(2)


def test_a_metadata_key_that_platform_will_not_drop_is_no_success(platform, store_on):
    platform.merges_metadata = True
    [memory] = put(store_on(platform), make(metadata={"a": 1, "b": 2}))
    with pytest.raises(Unavailable, match="does not show it"):
        write(store_on(platform), Replace(memory, replace(memory, metadata={"a": 1})))


def test_a_search_with_a_filter_on_the_text_works_though_platform_refuses_one(platform, store_on):
    put(store_on(platform), "Green tea", "Black tea")
    assert found(store_on(platform), "tea", Condition(Field.TEXT, Op.ICONTAINS, "green")) == ["Green tea"]
