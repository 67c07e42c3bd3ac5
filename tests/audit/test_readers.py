from datetime import date

import pytest
import time_machine
from django.db import connection
from django.test.utils import CaptureQueriesContext

from memadmin.agents.models import DailyRead
from memadmin.agents.usage import activity
from memadmin.audit.readers import list_readers
from memadmin.core.access import COMMAND
from memadmin.people import aliases
from memadmin.people.directory import get_subject_digest
from memadmin.tenants.permissions import get_access
from tests.api.caller import Caller
from tests.factories import MemoryFactory, StaffFactory
from tests.pages import url
from tests.trail.database import tables_with

HERS = {"user_id": "alice-77"}
ASKED = {"query": "tea", "filters": HERS}


@pytest.fixture
def api(app):
    return Caller(app)


@pytest.fixture
def alice(app):
    return MemoryFactory(tenant=app, memory="Likes tea", id="m1", **HERS)


def counts(memory, access=COMMAND):
    return [(read.actor.partition(":")[0], read.count) for read in list_readers(access, [get_subject_digest(memory)])]


def test_every_call_that_answers_with_her_data_counts_once(api, alice):
    event = api.post("/v3/memories/add/", {"messages": "Drinks tea daily", **HERS})["event_id"]
    api.post("/agent/v1/remember/", {"id": "r1", "text": "Tea", **HERS})
    assert counts(alice) == []
    said = {**HERS, "content": {"text": "tea"}}
    calls = [
        *(("POST", f"/v{version}/memories/search/", ASKED) for version in (1, 2, 3)),
        *(("POST", f"/v{version}/memories/", {"filters": HERS}) for version in (2, 3)),
        *(("GET", f"/v1/memories/{rest}", None) for rest in ("?user_id=alice-77", "m1/", "m1/history/", "events/")),
        *(("GET", path, None) for path in ("/v1/entities/", "/v1/events/", f"/v1/event/{event}/")),
        *(("POST", f"/agent/v1/actions/MEM0_{name}_MEMORIES/", said) for name in ("SEARCH", "GET")),
        ("POST", "/agent/v1/actions/MEM0_GET_MEMORY/", {"content": {"args": {"memory_id": "m1"}}}),
        ("POST", "/agent/v1/context/", said),
        ("GET", "/agent/v1/records/r1/", None),
        ("POST", "/agent/v1/recall/", {}),
        ("POST", "/agent/v1/signals/", {"id": "s1", "source": "/bot", "type": "memory.recall", "data": {}}),
        ("PUT", "/v1/memories/m1/", {"metadata": {"seen": True}}),
        ("PUT", "/agent/v1/people/alice-77/", {}),
    ]
    for number, call in enumerate(calls, start=1):
        api.call(*call)
        assert counts(alice) == [("key", number)], call


def test_a_search_writes_nothing_and_counts_only_those_it_gave(api, app, alice):
    bob = MemoryFactory(tenant=app, memory="Likes tea", user_id="bob")
    with CaptureQueriesContext(connection) as queries:
        api.found("tea", HERS)
    assert all(query["sql"].startswith("SELECT") for query in queries)
    assert (counts(alice), counts(bob)) == ([("key", 1)], [])
    assert DailyRead._meta.db_table not in tables_with("alice-77")


def test_counts_are_by_key_and_day(api, app, alice):
    other = Caller(app, "second")
    for day, caller in [(1, api), (1, api), (1, other), (2, api)]:
        with time_machine.travel(f"2025-03-0{day}T23:59:00Z"):
            caller.found("tea", HERS)
        activity.flush()
    reads = [
        (read.day, read.name.split()[0], read.count) for read in list_readers(COMMAND, [get_subject_digest(alice)])
    ]
    assert reads == [(date(2025, 3, 2), "bot", 1), (date(2025, 3, 1), "bot", 2), (date(2025, 3, 1), "second", 1)]


def test_reads_are_found_across_aliases_and_a_call_counts_once(api, support, app, alice):
    alias = MemoryFactory(tenant=app, memory="Brews tea", user_id="tg:42")
    support.get(url("memory", alias.handle))
    aliases.link_alias(COMMAND, get_subject_digest(alice), "tg:42")
    assert len(api.found("tea", HERS)) == 2
    assert counts(alice) == counts(alias) == [("staff", 1), ("key", 1)]


def test_a_partner_learns_nothing_of_another_apps_person(api, support, other_app, alice):
    api.found("tea", HERS)
    support.get(url("memory", alice.handle))
    assert counts(alice, get_access(StaffFactory(role="admin", tenant=other_app))) == []
