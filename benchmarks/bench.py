"""The installations that are measured, and how calls to them are timed."""

import http.client
import json
import os
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import httpx
import numpy as np
import psycopg

from benchmarks import corpus
from tests.live import Installation, Server

TENANT = "benchmark/bots/web"
SMALL = 10_000
WARM_UP = 20


@dataclass
class Site:
    """A running installation, and a connection to it with as little overhead as Python allows."""

    installation: Installation
    server: Server
    key: str
    size: int
    cookie: str = ""

    def connect(self) -> http.client.HTTPConnection:
        return http.client.HTTPConnection(urlsplit(self.server.url).netloc)

    def __post_init__(self) -> None:
        self.connection = self.connect()

    def post(self, path: str, body: Mapping[str, Any], connection: http.client.HTTPConnection | None = None) -> Any:
        headers = {"Authorization": f"Token {self.key}", "Content-Type": "application/json"}
        return json.loads(self._send(connection or self.connection, "POST", path, json.dumps(body).encode(), headers))

    def search(self, query: str, options: dict[str, Any] | None = None, **filters: str) -> list[dict[str, Any]]:
        body = {"query": query, "filters": filters, "top_k": 10, **(options or {})}
        return self.post("/v3/memories/search/", body)["results"]

    def page(self, path: str) -> str:
        return self._send(self.connection, "GET", path, None, {"Cookie": self.cookie}).decode()

    def landing(self, path: str) -> str:
        """The path of the page that a link leads to, or "" if it leads to none."""
        answer = httpx.head(self.server.url + path, headers={"Cookie": self.cookie}, trust_env=False, timeout=None)
        if answer.is_redirect:
            return self.landing(answer.headers["Location"])
        return path if answer.is_success and "html" in answer.headers["Content-Type"] else ""

    def sign_in(self) -> None:
        link = self.server.url + urlsplit(self.installation.run("staff", "link", "bench@example.com").strip()).path
        with httpx.Client(trust_env=False) as client:
            client.post(link, headers={"X-CSRFToken": client.get(link).cookies["csrftoken"]})
            self.cookie = "; ".join(f"{name}={value}" for name, value in client.cookies.items())

    @staticmethod
    def _send(connection: http.client.HTTPConnection, method: str, path: str, body: Any, headers: Any) -> bytes:
        try:
            connection.request(method, path, body, headers)
            response = connection.getresponse()
        except ConnectionError:  # The server closes a connection that has been idle.
            connection.close()
            connection.request(method, path, body, headers)
            response = connection.getresponse()
        answer = response.read()
        assert response.status == 200, f"{path} answered {response.status}."
        return answer


@dataclass(frozen=True)
class Bench:
    data: Path  # The memories and questions.
    work: Path  # Stores are kept here between runs.
    postgresql: str  # A server's URL. Databases named `bench_…` are made on it.
    largest: int

    @property
    def databases(self) -> list[str]:
        return ["SQLite", "PostgreSQL"] if self.postgresql else ["SQLite"]

    @property
    def questions(self) -> list[str]:
        return [row["question"] for row in corpus.read(self.data, "questions")]

    def asks(self, size: int) -> list[tuple[str, str]]:
        """Each question, with the person whom it is asked about."""
        return [(question, corpus.person(7919 * n % size, size)) for n, question in enumerate(self.questions)]

    def new_database(self, name: str, *, template: str = "") -> str:
        with psycopg.connect(self.postgresql, autocommit=True) as server:
            server.execute(f"DROP DATABASE IF EXISTS bench_{name} WITH (FORCE)")
            server.execute(
                f"CREATE DATABASE bench_{name}" + (template and f" TEMPLATE bench_{template} STRATEGY FILE_COPY")
            )
        return self._url(name)

    def store(self, database: str, size: int) -> Installation:
        """An installation with so many memories. An empty one is always new."""
        folder, url = self.work / f"{database}-{size}", self._url(str(size)) if database == "PostgreSQL" else None
        installation = Installation(folder, DATABASE_URL=url, DJANGO_SETTINGS_MODULE="memadmin.settings")
        if not size or not (folder / "key").exists():
            shutil.rmtree(folder, ignore_errors=True)
            (folder / "key").write_text((self._move if url else self._fill)(installation, size))
        return installation

    def _fill(self, installation: Installation, size: int) -> str:
        installation.run("tenant", "add", TENANT)
        installation.run("staff", "add", "bench@example.com", "--role", "admin", "--at", TENANT.split("/")[0])
        if size:
            print(f"Filling SQLite with {size:,} memories.", file=sys.stderr)
            script(installation, "filling", TENANT, size, self.data, self.work / "vectors.npy")
        return installation.run("key", "add", TENANT, "--agent", "bench").strip()

    def _move(self, installation: Installation, size: int) -> str:
        source = self.store("SQLite", size)
        source.run("migrate")
        print(f"Moving {size:,} memories to PostgreSQL.", file=sys.stderr)
        shutil.copytree(source.data_dir / "secrets", installation.data_dir / "secrets")
        with psycopg.connect(self.new_database(str(size)), autocommit=True) as database:
            database.execute(f"ALTER DATABASE bench_{size} SET maintenance_work_mem = '2GB'")
            command = [*installation.command, "move", "--from", source.data_dir / "memadmin.sqlite3"]
            subprocess.run(command, env=installation.env, stdout=sys.stderr, check=True)
            database.execute("VACUUM")
        return (source.data_dir / "key").read_text()

    @contextmanager
    def site(self, database: str, size: int) -> Iterator[Site]:
        installation = self.store(database, size)
        with installation.serve() as server:
            settle(server)
            yield Site(installation, server, (installation.data_dir / "key").read_text(), size)

    def _url(self, name: str) -> str:
        return urlsplit(self.postgresql)._replace(path=f"/bench_{name}").geturl()


def script(installation: Installation, module: str, *args: object, python: Sequence[str] = (sys.executable,)) -> Any:
    """Run one of these modules in an installation's environment, and read the JSON that it prints."""
    command = [*python, "-m", f"benchmarks.{module}", *map(str, args)]
    done = subprocess.run(command, env=installation.env, stdout=subprocess.PIPE, check=True)
    return json.loads(done.stdout or "null")


def evict(path: Path) -> None:
    """Drop a file from the page cache, so that it is read from the disk again."""
    with path.open("rb") as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def processes(server: Server) -> list[Path]:
    """The /proc folders of `serve` and of all that it started."""
    found = [Path(f"/proc/{server.process.pid}")]
    for folder in found:
        found += [Path(f"/proc/{pid}") for task in folder.glob("task/*/children") for pid in task.read_text().split()]
    return found


def megabytes(server: Server) -> float:
    """Resident memory, with pages that the processes share counted once."""
    usage = "".join((folder / "smaps_rollup").read_text() for folder in processes(server))
    return sum(map(int, re.findall(r"^Pss: +(\d+)", usage, re.MULTILINE))) * 1024 / 1e6


def settle(server: Server) -> None:
    """Wait for the work that follows a start, or a fill, to end."""

    def ticks() -> int:
        stats = ((folder / "stat").read_text().rpartition(")")[2].split() for folder in processes(server))
        return sum(int(fields[11]) + int(fields[12]) for fields in stats)

    before = -100
    while (now := ticks()) - before > 15:
        before = now
        time.sleep(3)


def p95s(items: Sequence[Any], *calls: Callable[[Any], object]) -> list[float]:
    """Each call's 95th percentile in milliseconds. They take turns, so that a noisy moment falls on all alike."""
    return np.percentile(timings(items, *calls), 95, axis=0).tolist()


def timings(items: Sequence[Any], *calls: Callable[[Any], object]) -> np.ndarray:
    def timed(call: Callable[[Any], object], item: Any) -> float:
        started = time.perf_counter()
        call(item)
        return 1000 * (time.perf_counter() - started)

    warm_up = items[: min(WARM_UP, len(items) // 10 + 1)]
    return np.array([[timed(call, item) for call in calls] for item in [*warm_up, *items]])[len(warm_up) :]
