from datetime import timedelta

import pytest
import time_machine
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from memadmin.agents.usage import activity, monthly_usage
from memadmin.backends.contract import Search
from memadmin.backends.memory import Memory
from memadmin.core.access import COMMAND
from memadmin.core.errors import Unavailable
from tests.api.caller import Caller
from tests.pages import url


@pytest.fixture
def client(project, mem0, connect):
    connected = connect(project, mem0).client()
    activity.buffer.drain()
    return connected


def counted(project):
    activity.flush()
    return [(row.adds, row.retrievals, row.others) for row in monthly_usage.list_mem0_calls(COMMAND, project)]


def test_calls_are_counted_by_kind(client, project, other_project, mem0):
    now = timezone.now()
    memory = Memory(project_id=project.pk, id="", text="Likes tea", user_id="alice", created_at=now, updated_at=now)
    [key] = client.add(memory).added
    stored = client.get(key)
    list(client.list_memories([{"user_id": "alice"}], ()))
    list(client.search([{"user_id": "alice"}], (), Search("tea", 5)))
    client.history(key)
    client.update(stored, stored)
    client.delete(key)

    assert (counted(project), len(mem0.requests)) == ([(1, 4, 2)], 7)
    assert counted(other_project) == []


def test_a_retry_counts_and_a_refused_connection_does_not(client, project, mem0):
    key = mem0.seed("Likes tea")["id"]
    mem0.fail(503)
    mem0.drop()
    client.get(key)
    mem0.stop()
    with pytest.raises(Unavailable):
        client.get(key)
    assert counted(project) == [(0, 3, 0)]


def test_each_flush_adds_to_the_month_of_its_calls(client, project, mem0, sign_in):
    key = mem0.seed("Likes tea")["id"]
    for days_ago in (0, 40, 0):
        with time_machine.travel(timezone.now() - timedelta(days_ago)):
            client.get(key)
        activity.flush()

    page = sign_in("admin", project).get(url("backend"))

    assert [row.retrievals for row in page.context["months"]] == [2, 1]
    assert "Calls to Mem0" in page.text


def test_counting_a_search_takes_no_query(client, project, mem0):
    caller = Caller(project)
    with CaptureQueriesContext(connection) as made:
        caller.found("tea", {"user_id": "alice"})
    assert not [query for query in made if "backendusage" in query["sql"]]
    assert counted(project) == [(0, len(mem0.requests), 0)]
