"""Runs the state machine beside two servers on one PostgreSQL, each with two web processes and a job worker.

Agents call the servers by turns, and the workers race the test for every job. Meanwhile other agents write to a
sibling app and to another org.
"""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import cycle
from urllib.parse import urlsplit

import httpx
import pytest
from django.db import connection
from hypothesis import HealthCheck, Phase, settings
from hypothesis.stateful import run_state_machine_as_test

from memadmin.memories.write import trash
from memadmin.trail.actions import Action
from memadmin.trail.models import Event
from tests import databases
from tests.api.caller import Caller
from tests.factories import TenantFactory
from tests.live import Installation, wait_for
from tests.promises.machine import NEXT_DOOR, Promises
from tests.promises.model import TRASHED

pytestmark = [pytest.mark.slow, pytest.mark.postgresql]


class HttpCaller(Caller):
    def __init__(self, clients, tenant, agent=None):
        super().__init__(tenant, agent)
        self.clients = cycle(clients)

    def send(self, method, path, body=None):
        return next(self.clients).request(method, path, json=body, headers={"Authorization": f"Token {self.key}"})


def keep_writing(caller, stop):
    """Add, change, find and delete one memory after another, and return how many there were."""
    count = 0
    while not stop.wait(0.2):
        memory_id = caller.add(f"Lives {NEXT_DOOR}", user_id="nia")
        caller.put(f"/v1/memories/{memory_id}/", {"text": f"Works {NEXT_DOOR}"})
        assert caller.found("Works", {"user_id": "nia"}) == [f"Works {NEXT_DOOR}"]
        caller.delete(f"/v1/memories/{memory_id}/")
        count += 1
    return count


class PromisesWithServers(Promises):
    """Each run has new orgs, since the database cannot be emptied under the servers."""

    def __init__(self, clients, pool):
        self.clients, self.stop = clients, threading.Event()
        super().__init__(TenantFactory())
        apps = [TenantFactory(path=f"{project.path}/{NEXT_DOOR}") for project in (self.project, TenantFactory())]
        self.neighbours = {app: pool.submit(keep_writing, self.make_caller(app), self.stop) for app in apps}

    def teardown(self):
        self.stop.set()
        for app, writing in self.neighbours.items():
            changes = [Action.MEMORY_ADDED, Action.MEMORY_UPDATED, Action.MEMORY_DELETED]
            expected = changes * writing.result()
            events = Event.objects.filter(chain=app.chain, action__in=changes).order_by("seq")
            assert [event.action for event in events] == expected, "A change has no event, or two."

    def make_caller(self, tenant, agent=None):
        return HttpCaller(self.clients, tenant, agent)

    def purge_trash(self):
        """A purge passes by an app that someone has locked, and so may have to be run again."""

        def is_purged():
            trash.purge_due()
            return self.trashed().count() <= len(self.model.facts_of(self.model.everyone, TRASHED))

        wait_for(is_purged, "the trash to be purged")

    def list_lost_marks(self, tables):
        """A trace waits in its web process for some seconds. Once it is gone, it must still never turn up."""
        return super().list_lost_marks(tables) - {words.mark for words in self.model.words if words.kind == "query"}


@pytest.fixture
def installation(transactional_db, settings):
    """An installation with this process's own database, files and secrets."""
    url = urlsplit(databases.SERVER)._replace(path=connection.settings_dict["NAME"]).geturl()
    return Installation(settings.DATA_DIR, DATABASE_URL=url, MEMADMIN_EMBEDDING_MODEL="")


def count_deadlocks(installation):
    return installation.query("SELECT deadlocks FROM pg_stat_database WHERE datname = current_database()")


def test_every_promise_holds_beside_other_processes_and_tenants(installation, run):
    deadlocks_before = count_deadlocks(installation)
    size = settings(
        max_examples=settings().max_examples // 15,
        stateful_step_count=30,
        phases=[Phase.generate],  # A race does not come again on demand, so a failure cannot be shrunk.
        suppress_health_check=list(HealthCheck),
    )
    with ExitStack() as stack:
        servers = [stack.enter_context(installation.serve("--workers", 2)) for _ in range(2)]
        clients = [stack.enter_context(httpx.Client(base_url=s.url, timeout=60, trust_env=False)) for s in servers]
        pool = stack.enter_context(ThreadPoolExecutor())
        run_state_machine_as_test(lambda: PromisesWithServers(clients, pool), settings=size)
        assert [line for server in servers for line in server.log.splitlines() if "ERROR" in line] == []
    assert count_deadlocks(installation) == deadlocks_before
    run("audit", "verify")
