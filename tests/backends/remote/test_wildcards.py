"""Mem0 Platform refuses a filter that has only wildcards, and does not document the way round that."""

import httpx
import pytest

from memadmin.backends.contract import Count
from memadmin.backends.filters import EVERYTHING, Field, equals
from memadmin.core.errors import Unavailable
from tests.backends.memories import found, listed
from tests.fakes import ALWAYS
from tests.site.tenant_admin.steps import delete

TEXTS = {"Tea for a user", "Tea for an agent", "Tea for an app", "Tea for a run", "Tea from alice"}


@pytest.fixture(params=["match", "ignore", "refuse"])
def filled(request, platform):
    platform.wildcards = request.param
    platform.seed("Tea for a user", user_id="alice")
    platform.seed("Tea for an agent", agent_id="bot")
    platform.seed("Tea for an app", user_id=None, app_id="web")
    platform.seed("Tea for a run", run_id="r1")
    platform.seed("Tea from alice", agent_id="bot", metadata={"memadmin_subject": "alice"})
    return platform


def walk(store, where=EVERYTHING):
    return {memory.text for part in store.walk(where) for memory in part}


@pytest.mark.parametrize("path", ["/v3/memories/", "/v3/memories/search/"])
@pytest.mark.parametrize("filters", [{"OR": [{"user_id": "*"}, {"run_id": "*"}]}, {"NOT": [{"user_id": "bob"}]}])
def test_the_fake_refuses_a_filter_that_names_nobody(platform, path, filters):
    headers = {"Authorization": f"Token {platform.key}"}
    answer = httpx.post(
        platform.url + path, json={"query": "tea", "filters": filters}, headers=headers, trust_env=False
    )
    assert answer.status_code == 400


def test_a_whole_project_is_read_whatever_mem0_makes_of_wildcards(filled, store_on):
    filled.page_cap = 2
    store = store_on(filled)
    assert listed(store) == walk(store) == set(found(store, "tea")) == TEXTS
    assert store.count(EVERYTHING) == Count(5)


def test_a_walk_finds_a_persons_memories_that_lack_their_user_id(filled, store_on):
    assert walk(store_on(filled), equals(Field.SUBJECT, "alice")) == {"Tea for a user", "Tea from alice"}


def test_wildcards_that_work_cost_one_call_a_page(platform, store_on):
    for number in range(450):
        platform.seed(f"Fact {number}")
    assert sum(map(len, store_on(platform).walk(EVERYTHING, with_states=False))) == 450
    assert len(platform.requests) == 3


def test_an_empty_answer_is_not_believed_while_the_entities_cannot_be_read(platform, store_on):
    platform.wildcards = "ignore"
    platform.fail(200, body={"count": 3, "next": None, "results": []}, path="^/v1/entities/", times=ALWAYS)
    with pytest.raises(Unavailable, match="incomplete"):
        walk(store_on(platform))


@pytest.mark.django_db(transaction=True)
def test_an_erasure_leaves_nothing_of_the_persons(filled, project, connect, run):
    connect(project, filled)
    run("erase", project.path, "--user", "alice", "--yes")
    assert filled.texts() == ["Tea for a run", "Tea for an agent", "Tea for an app"]


@pytest.mark.django_db(transaction=True)
def test_deleting_a_project_leaves_nothing(filled, project, connect):
    connect(project, filled)
    assert delete(project).verified
    assert filled.texts() == []


def test_a_listing_by_name_reads_a_memory_once_however_many_ids_it_has(platform, store_on):
    platform.wildcards = "refuse"
    for number in range(400):
        platform.seed(f"Fact {number}", user_id=f"u{number % 50}", agent_id="bot", app_id="web", run_id=f"r{number}")
    assert sum(map(len, store_on(platform).walk(EVERYTHING, with_states=False))) == 400
    assert len(platform.sent("POST", platform.LISTING)) == 1 + 2  # The refusal, and two pages.


def test_more_ids_than_one_call_takes_are_all_asked_for(filled, store_on, monkeypatch):
    monkeypatch.setattr("memadmin.backends.remote.platform.IDS_PER_CALL", 3)
    store = store_on(filled)
    assert walk(store) == set(found(store, "tea")) == TEXTS
