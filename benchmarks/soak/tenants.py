"""The trials of several tenants, on two servers that share one PostgreSQL."""

import os
import re
import signal
import time
import uuid
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from benchmarks.soak.ground import Cluster, find_pids, free_port
from benchmarks.soak.load import ADD, Agents, Desk, await_jobs, check_nothing_is_lost
from benchmarks.soak.office import PASSING_APP, Office
from benchmarks.soak.sharing import Place, SharingAgents, make_caller
from memadmin.agents.keys.api_keys import issue_key
from memadmin.core.access import COMMAND
from memadmin.core.models import OutboxMessage
from memadmin.insights.review.models import ReviewItem
from memadmin.tenants import tree
from memadmin.tenants.models import Tenant
from tests.live import Installation, Server, wait_for

APPS = ("north/bots/web", "north/bots/kiosk", "south/bots/web", "north/desk/web")
SUSPENDABLE = "north/desk"  # Imports would fail there, so it has none.
PROJECTS_APP_IDS = ("web", "kiosk", "unlisted", PASSING_APP, None)

# The sessions that have locked an app, and have said nothing for a second.
_FROZEN_SQL = """SELECT pid FROM pg_stat_activity JOIN pg_locks USING (pid)
    WHERE state = 'idle in transaction' AND state_change < now() - interval '1 second'
    AND locktype = 'advisory' AND mode = 'ExclusiveLock' AND granted"""


class TenantTrials:
    def __init__(self, installation: Installation, cluster: Cluster) -> None:
        self.installation, self.cluster = installation, cluster
        self.ports = [free_port(), free_port()]
        self.urls = [f"http://127.0.0.1:{port}" for port in self.ports]
        self.apps = [tree.add_tenant(COMMAND, path) for path in APPS]

    def mix(self, minutes: float) -> str:
        callers = [make_caller(app, app.app_id) for app in self.apps]
        for project in {app.project for app in self.apps}:
            callers += [make_caller(project, app_id) for app_id in PROJECTS_APP_IDS]
        sharing = SharingAgents(self.urls, callers)
        office = Office(self.urls, callers, Tenant.objects.get(path=SUSPENDABLE))
        loners = [self._make_agents(app, self.urls[number % 2]) for number, app in enumerate(self.apps)]
        desks = [Desk(app) for app in self.apps if app.project.path != SUSPENDABLE]
        planted: list[str] = []
        with self._serve_twice() as servers:
            with ExitStack() as running:
                for clients, count in [(sharing, 8), (office, 4), *((agents, 1) for agents in loners)]:
                    running.enter_context(clients.working(count))
                deadline = time.monotonic() + 60 * minutes
                while time.monotonic() < deadline:
                    planted += map(_plant_duplicate, self.apps, loners)
                    _attend(desks, seconds=10)
            await_jobs(desks, may_fail_with=("suspended", "deleted", "legal hold"))
            wait_for(lambda: not OutboxMessage.objects.exists(), "the outbox to drain")
            logs = "".join(server.log for server in servers)
        answers = sum((clients.answers for clients in (sharing, *loners)), Counter[str]())
        self._check_no_deadlock()
        assert not office.faults, "\n".join(office.faults)
        assert all(re.match("ok|40[0349]|429|503 erasing", answer) for answer in answers), answers
        # Django logs each 503, even the one that tells an agent to wait for its person's erasure.
        assert logs.count("ERROR") == answers["503 erasing"], "A server logged an error."
        sharing.check_events()
        self._check_records(loners)
        found = ReviewItem.objects.filter(kind=ReviewItem.Kind.DUPLICATE, person__in=planted)
        assert found.count() == len(planted), "The review queue missed a duplicate."
        assert len(office.done) == len(office.acts), f"Staff never got through some act: {office.done}"
        writes = len(sharing.changes) + sum(agents.acknowledged for agents in loners)
        cases = sum(desk.ended for desk in desks)
        return f"{writes:,} acknowledged writes and {cases} cases are whole. {dict(answers)}. {dict(office.done)}."

    def freeze(self) -> str:
        """Only the first app calls the server that freezes. It calls the other one too, as all other apps do."""
        stricken = self._make_agents(self.apps[0], self.urls[0])
        same_app, *others = (self._make_agents(app, self.urls[1]) for app in self.apps)
        with self._serve_twice() as (server, _), ExitStack() as running:
            for agents in (stricken, *others):
                running.enter_context(agents.working(2))
            wait_for(lambda: all(agents.acknowledged for agents in (stricken, *others)), "the first writes")
            with self._frozen_mid_write(server) as session, same_app.working(1):
                started = time.monotonic()
                before = [agents.acknowledged for agents in others]
                time.sleep(5)
                writes = [agents.acknowledged - count for agents, count in zip(others, before, strict=True)]
                assert session in self._list_frozen_sessions(), "The frozen session ended too soon to tell."
                assert not same_app.acknowledged, "A write went past the frozen process's lock."
                assert min(writes) > 2, f"Another app waited for the frozen process: {writes}"
                wait_for(lambda: same_app.acknowledged, "PostgreSQL to end the frozen session")
                waited = time.monotonic() - started
            count = stricken.acknowledged
            wait_for(lambda: stricken.acknowledged > count + 20, "the thawed server to take writes")
        assert set(stricken.answers) <= {"ok", "503 database_busy", "503 database_down"}, stricken.answers
        assert all(set(agents.answers) == {"ok"} for agents in (same_app, *others)), "The other server refused a call."
        self._check_no_deadlock()
        self._check_records([stricken, same_app, *others])
        return f"In 5 s, the other apps made {writes} writes. Its own waited {waited:.0f} s. {dict(stricken.answers)}."

    @contextmanager
    def _serve_twice(self) -> Iterator[list[Server]]:
        with ExitStack() as stack:
            yield [stack.enter_context(self.installation.serve("--port", port, "--workers", 2)) for port in self.ports]

    @contextmanager
    def _frozen_mid_write(self, server: Server) -> Iterator[int]:
        """Stop one web process after another until one is caught with an app locked, and yield its session."""
        for pid in find_pids(server, "server.web")[1:] * 50:  # The first only watches over the others.
            os.kill(pid, signal.SIGSTOP)
            try:
                time.sleep(1.2)
                if sessions := self._list_frozen_sessions():
                    yield sessions[0]
                    return
            finally:
                os.kill(pid, signal.SIGCONT)
            time.sleep(0.3)
        raise AssertionError("No web process was caught in a write.")

    def _list_frozen_sessions(self) -> list[int]:
        return [pid for (pid,) in self.installation.query(_FROZEN_SQL)]

    def _make_agents(self, app: Tenant, url: str) -> Agents:
        return Agents(url, issue_key(COMMAND, app, agent="loner"))

    def _check_no_deadlock(self) -> None:
        """Call it once the servers have stopped, since a session reports its counts late."""
        [(deadlocks,)] = self.installation.query("SELECT sum(deadlocks) FROM pg_stat_database")
        assert not deadlocks, f"PostgreSQL broke {deadlocks} deadlocks:\n{self.cluster.read_log()}"

    def _check_records(self, loners: Sequence[Agents]) -> None:
        check_nothing_is_lost(*loners)
        self.installation.run("audit", "verify")


def _attend(desks: Sequence[Desk], *, seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        for desk in desks:
            if desk.attend():
                desk.take_on(100)
        time.sleep(0.5)


def _plant_duplicate(app: Tenant, agents: Agents) -> str:
    """Have a new person say one thing in two runs, and return their digest."""
    user_id = uuid.uuid4().hex
    with agents.client() as client:
        for run_id in ("first", "second"):
            body = {"messages": "Likes green tea", "user_id": user_id, "run_id": run_id}
            wait_for(lambda body=body: client.post(ADD, json=body).is_success, "a project to be resumed")
    return Place(app.project.pk, app.app_id).get_digest(user_id)
