"""Each trial raises if a promise breaks, and otherwise says what it saw."""

import os
import random
import resource
import signal
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from functools import reduce
from pathlib import Path
from typing import Any

from django.db import connection

from benchmarks.bench import megabytes
from benchmarks.soak.ground import Cluster, filled, find_pids, free_port
from benchmarks.soak.load import ADD, SEARCH, Agents, Desk, await_jobs, check_nothing_is_lost
from benchmarks.soak.tenants import TenantTrials
from memadmin.core import limits
from memadmin.tenants.models import Tenant
from tests.live import Installation, Server, wait_for

TENANT = "soak/bots/web"
HEADROOM_BYTES = 200 << 20
GROWTH_ALLOWED = 1.05
ONE_SERVER = "SQLite has only one server."


class Trials:
    def __init__(self, installation: Installation, cluster: Cluster | None, kills: int, minutes: float) -> None:
        self.installation, self.cluster, self.kill_count, self.minutes = installation, cluster, kills, minutes
        installation.run("tenant", "add", TENANT)
        installation.run("staff", "add", "soak@example.com", "--role", "operator")
        self.port = free_port()
        self.agents = Agents(
            f"http://127.0.0.1:{self.port}", installation.run("key", "add", TENANT, "--agent", "a").strip()
        )
        self.desk = Desk(Tenant.objects.get(path=TENANT))

    def kills(self) -> str:
        dice, killed = random.Random(1), Counter[str]()
        with ExitStack() as running, self.agents.working(4) as answers:
            server = running.enter_context(self._serve())
            while killed.total() < self.kill_count:
                if len(self.desk.cases) < 25:
                    self.desk.take_on(300)
                self._attend(dice.uniform(0.3, 2))
                killed[victim := dice.choice(["web", "web", "worker", "worker", "all"])] += 1
                for pid in find_pids(server, "" if victim == "all" else f"server.{victim}"):
                    with suppress(ProcessLookupError):
                        os.kill(pid, signal.SIGKILL)
                if victim == "all":
                    running.close()
                    server = running.enter_context(self._serve())
                self._await_write()
                wait_for(lambda server=server: find_pids(server, "server.worker"), "the worker")
        assert set(answers) <= {"ok", "no answer"}, answers
        return f"{dict(killed)}. {self._aftermath()}"

    def crowd(self) -> str:
        sizes = []
        with self._serve() as server, self.agents.working(32) as answers:
            for _ in range(10):
                if not self.desk.cases:
                    self.desk.take_on(2000)
                self._attend(6 * self.minutes)
                sizes.append(round(megabytes(server)))
            log = server.log
        assert set(answers) == {"ok"}, answers
        assert "ERROR" not in log, "The server logged an error."
        assert max(sizes[-3:]) <= GROWTH_ALLOWED * max(sizes[3:6]), f"Memory grew: {sizes}"
        return f"{answers['ok']:,} calls, all answered. Megabytes: {sizes}. {self._aftermath()}"

    def tenants(self) -> str:
        return TenantTrials(self.installation, self.cluster).mix(self.minutes) if self.cluster else ONE_SERVER

    def freeze(self) -> str:
        return TenantTrials(self.installation, self.cluster).freeze() if self.cluster else ONE_SERVER

    def disk(self) -> str:
        return self._outage(filled(self.installation.data_dir.parent), {"503 disk_full", "503 database_down"})

    def restart(self) -> str:
        if not self.cluster:
            return "SQLite has no server to restart."
        return self._outage(self._stopped(self.cluster), {"503 database_down"})

    def model(self) -> str:
        def finds(query: str) -> bool:
            return bool(
                client.post(SEARCH, json={"query": query, "user_id": "ana", "threshold": 0.3}).json()["results"]
            )

        without = Installation(self.installation.data_dir)
        without.env = self.installation.env | {"MEMADMIN_EMBEDDING_MODEL": str(self.installation.data_dir / "missing")}
        with self.agents.client() as client:
            with without.serve("--port", self.port) as server:
                client.post(ADD, json={"messages": "I'm allergic to peanuts.", "user_id": "ana"}).raise_for_status()
                assert (finds("peanuts"), finds("dietary restrictions")) == (True, False)
                [said] = [line for line in server.log.splitlines() if "model" in line]
            with self._serve():
                wait_for(lambda: finds("dietary restrictions"), "the missing vectors")
        return f"It said “{said}”, searched by words, and made the vectors once the model was back."

    def limits(self) -> str:
        times = {}
        with self._serve() as server, self.agents.client() as client:
            client.post(ADD, json={"messages": "Likes tea", "user_id": "bob"}).raise_for_status()
            for pid in find_pids(server, "server.web"):
                cap = int(next(line for line in _status(pid) if line.startswith("VmData")).split()[1]) * 1024
                resource.prlimit(pid, resource.RLIMIT_DATA, (cap + HEADROOM_BYTES,) * 2)
            for name, (path, body) in _past_the_limits().items():
                response = client.post(path, json=body)
                assert response.status_code in (400, 413), f"{name}: {response.status_code}"
                times[name] = response.elapsed.total_seconds()
            client.post(ADD, json={"messages": "Likes coffee", "user_id": "bob"}).raise_for_status()
        slowest = max(times, key=times.__getitem__)
        return f"{len(times)} kinds refused. The slowest, {slowest}, took {1000 * times[slowest]:.0f} ms."

    def _outage(self, during: AbstractContextManager[None], expected: set[str]) -> str:
        with self._serve(), self.agents.working(4) as answers:
            self.desk.take_on(1000)
            self._attend(4)
            with during:
                wait_for(lambda: set(answers) - {"ok"}, "a refusal")
                time.sleep(10)
            if self.cluster:
                self.cluster.start()  # It stops when it cannot write its log.
            connection.close()
            self._await_write()
        assert set(answers) <= {"ok", *expected}, answers
        return f"{dict(answers)}. {self._aftermath()}"

    def _aftermath(self) -> str:
        with self._serve():
            await_jobs([self.desk])
        check_nothing_is_lost(self.agents)
        self.installation.run("audit", "verify", TENANT.split("/")[0])
        return f"So far, {self.agents.acknowledged:,} acknowledged writes and {self.desk.ended} cases are whole."

    def _serve(self) -> AbstractContextManager[Server]:
        return self.installation.serve("--port", self.port)

    def _attend(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            self.desk.attend()
            time.sleep(0.2)

    def _await_write(self) -> None:
        before = self.agents.acknowledged
        wait_for(lambda: self.agents.acknowledged > before + 8, "writes to be taken again")

    @staticmethod
    @contextmanager
    def _stopped(cluster: Cluster) -> Iterator[None]:
        cluster.crash()
        yield


def _status(pid: int) -> list[str]:
    return Path(f"/proc/{pid}/status").read_text().splitlines()


def _past_the_limits() -> dict[str, tuple[str, dict[str, Any]]]:
    def nested(key: str, wrap: Callable[[Any], Any], levels: int, core: Any) -> Any:
        return reduce(lambda inner, _: {key: wrap(inner)}, range(levels), core)

    add, ana = {"messages": "Likes tea", "user_id": "ana"}, {"user_id": "ana"}
    record = {"namespace": "notes", "text": "A note", "user_id": "ana"}
    return {
        "text": (ADD, add | {"messages": "x" * (limits.TEXT_BYTES + 1)}),
        "metadata": (ADD, add | {"metadata": {"a": "x" * limits.JSON_BYTES}}),
        "content": ("/agent/v1/remember", record | {"content": {"a": [0] * 1_000_000}}),
        "depth": (ADD, add | {"metadata": nested("a", lambda inner: inner, 500, 1)}),
        "body": (ADD, add | {"messages": "x" * (limits.BODY_BYTES + 1)}),
        "messages": (ADD, add | {"messages": [{"content": "x"}] * 200_000}),
        "page": (SEARCH, {"query": "tea", "filters": ana, "top_k": limits.ITEMS + 1}),
        "filter depth": (SEARCH, {"query": "tea", "filters": nested("AND", lambda inner: [inner], 200, ana)}),
        "conditions": (SEARCH, {"query": "tea", "filters": {"OR": [ana] * 200_000}}),
        "id": (ADD, add | {"user_id": "x" * (limits.ID_LENGTH + 1)}),
    }
