"""Measures what the other tenants feel while one of thirty is busy, and what a distant PostgreSQL costs."""

import http.client
import json
import shutil
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count, cycle
from typing import Any

import numpy as np

from benchmarks import corpus
from benchmarks.bench import Bench, Site, script, settle
from benchmarks.distance import Relay
from benchmarks.results import Row
from tests.fakes.chat import FakeChat
from tests.fakes.service import ALWAYS
from tests.live import Installation, wait_for

ADD, SEARCH = "/v3/memories/add/", "/v3/memories/search/"
PLATFORM_SIZE = 400_000
SECONDS = 20  # Of each act.
PAUSE_SECONDS = 0.02  # Between the bystanders' calls.
FLOOD_CLIENTS = 40


@dataclass(frozen=True)
class Platform:
    """Thirty tenants: the busy one, which has the store's memories, and 29 bystanders with 250 each."""

    busy: Site
    bystanders: list[Site]

    @property
    def installation(self) -> Installation:
        return self.busy.installation


def neighbours(bench: Bench) -> Iterator[Row]:
    size = min(PLATFORM_SIZE, bench.largest)
    for database in bench.databases:
        with _serve_platform(bench, database, size) as platform:
            _watch(bench, platform, lambda: time.sleep(SECONDS / 4))  # A warm-up.
            settle(platform.busy.server)
            quiet, _ = _watch(bench, platform, lambda: time.sleep(SECONDS))
            # The import comes last, since the review queue then scans the whole project.
            acts = {"a flood": "", "an erasure": "erase", "a bulk delete": "bulk_delete", "an import": "import_file"}
            for what, act in acts.items():
                with _prepare_act(bench, platform, act) as run:
                    busy, errors = _watch(bench, platform, run)
                assert not errors, f"During {what} on {database}, other tenants got {dict(errors)}."
                yield Row(f"Others' p99, {database}: {what}", busy, "quiet", quiet, "ms", at_most=5)


def erasing(bench: Bench) -> Iterator[Row]:
    """Time from the order to the first receipt, without the start of Python."""
    large = min(PLATFORM_SIZE, bench.largest)
    for database in bench.databases:
        stores = [_copy_store(bench, database, size) for size in (large, large // 10)]
        for store in stores:
            script(store, "acts", "add_bystanders", bench.data)
        times = [[script(store, "acts", "time_erasures", turn) for store in stores] for turn in range(3)]
        ours, theirs = np.median(times, axis=(0, 2)).tolist()
        yield Row(f"Erasing 250 of {large:,}, {database}", ours, f"of {large // 10:,}", theirs, "ms", at_most=1.5)


def backlog(bench: Bench) -> Iterator[Row]:
    """One tenant queues 20 extractions of 2 s each, and then another queues one."""
    for database in bench.databases:
        with _serve_platform(bench, database, 0) as platform, FakeChat() as slow, FakeChat() as quick:
            script(platform.installation, "acts", "set_extractors", slow.base_url, quick.base_url)
            slow.delay(2, times=ALWAYS)
            quick.requests.clear()
            for number in range(20):
                platform.busy.post(ADD, {"messages": "I moved to Lisbon.", "user_id": f"user-{number}"})
            time.sleep(1)
            started = time.perf_counter()
            platform.bystanders[0].post(ADD, {"messages": "I moved to Turin.", "user_id": "user-0"})
            wait_for(lambda quick=quick: quick.requests, "the other tenant's extraction")
            waited = time.perf_counter() - started
        yield Row(f"A job behind another tenant's backlog, {database}", waited, "the budget", 5, "s", at_most=1)


def distance(bench: Bench) -> Iterator[Row]:
    if not bench.postgresql:
        return
    installation = bench.store("PostgreSQL", 0)
    script(installation, "acts", "add_bystanders", bench.data)
    keys = script(installation, "acts", "add_apps", 8)
    with Relay(installation.env["DATABASE_URL"]) as relay:
        installation.env["DATABASE_URL"] = relay.url
        with installation.serve() as server:
            settle(server)
            apps = [Site(installation, server, key, 0) for key in keys]
            texts = iter(corpus.texts(bench.data, 20_000))

            def add(site: Site) -> None:
                site.post(ADD, {"messages": next(texts), "user_id": "user-0", "metadata": {"channel": "chat"}})

            adds = relay.count_round_trips(lambda: add(apps[0]))
            yield Row("Round trips: an add", adds, "the budget", 10, "trips", at_most=1)
            searches = relay.count_round_trips(lambda: apps[0].search("What do they like?", user_id="user-0"))
            yield Row("Round trips: a search", searches, "the budget", 4, "trips", at_most=1)

            relay.round_trip_seconds = 0.02
            one_app = _count_per_second(apps[:1], add)
            what = "Adds with PostgreSQL 20 ms away"
            yield Row(f"{what}: 8 apps", _count_per_second(apps, add), "1 app", one_app, "a second", at_least=5)
            clients = [Site(installation, server, keys[0], 0) for _ in apps]
            yield Row(f"{what}: 8 clients of 1 app", _count_per_second(clients, add), "1 client", one_app, "a second")


def audit_size(bench: Bench) -> Iterator[Row]:
    """Each view shows 50 memories of 50 people."""
    views = 300
    for database in bench.databases:
        with bench.site(database, min(PLATFORM_SIZE, bench.largest) // 10) as site:
            site.sign_in()
            path = site.landing("/memories/")
            before = script(site.installation, "acts", "measure_audit_log")
            for _ in range(views):
                site.page(path)
            written = script(site.installation, "acts", "measure_audit_log") - before
        yield Row(f"Audit rows of a list, {database}", written / views / 1000, "the budget", 5.8, "kB", at_most=1)


def _copy_store(bench: Bench, database: str, size: int) -> Installation:
    """Return a copy of a filled store, for a measure that destroys some of it."""
    store = bench.store(database, size)
    if not size:
        return store
    store.run("migrate")
    folder = bench.work / f"copy-{size}"
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(store.data_dir, folder)
    url = bench.new_database(f"copy_{size}", template=str(size)) if database == "PostgreSQL" else None
    return Installation(folder, DATABASE_URL=url, DJANGO_SETTINGS_MODULE="memadmin.settings")


@contextmanager
def _serve_platform(bench: Bench, database: str, size: int) -> Iterator[Platform]:
    installation = _copy_store(bench, database, size)
    keys = script(installation, "acts", "add_bystanders", bench.data)
    installation.env["MEMADMIN_PRIVATE_HOSTS"] = "127.0.0.1"
    with installation.serve() as server:
        settle(server)
        busy = Site(installation, server, (installation.data_dir / "key").read_text(), size)
        yield Platform(busy, [Site(installation, server, key, corpus.A_PERSON) for key in keys])


def _watch(bench: Bench, platform: Platform, act: Callable[[], object]) -> tuple[float, Counter[int]]:
    """Have the bystanders search and add in turn during an act. Return their p99 in milliseconds, and their errors."""
    times = []
    errors: Counter[int] = Counter()
    connection = platform.busy.connect()
    turns = zip(count(), cycle(platform.bystanders), cycle(bench.questions))
    with ThreadPoolExecutor(1) as pool:
        acting = pool.submit(act)
        while not acting.done():
            number, site, text = next(turns)
            search = SEARCH, {"query": text, "filters": {"user_id": "user-0"}}
            add = ADD, {"messages": f"{text} {time.time()}", "user_id": "user-1", "infer": False}
            started = time.perf_counter()
            status = _send(connection, site.key, *(add if number % 2 else search))
            times.append(1000 * (time.perf_counter() - started))
            if status != 200:
                errors[status] += 1
            time.sleep(PAUSE_SECONDS)
        acting.result()
    return float(np.percentile(times, 99)), errors


@contextmanager
def _prepare_act(bench: Bench, platform: Platform, act: str) -> Iterator[Callable[[], object]]:
    """Start the act's process, and yield what sets it off. So the start of Python is not part of it."""
    site = platform.busy
    module = ["acts", act, bench.data] if act else ["flood", site.server.url, site.key, FLOOD_CLIENTS]
    command = [sys.executable, "-m", f"benchmarks.{module[0]}", *map(str, module[1:]), str(SECONDS)]
    with subprocess.Popen(command, env=site.installation.env, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout
        process.stdout.readline()
        yield lambda: print(process.communicate(b"\n")[0].decode().strip(), file=sys.stderr)
    assert not process.returncode, "The busy tenant's act failed."


def _send(connection: http.client.HTTPConnection, key: str, path: str, body: dict[str, Any]) -> int:
    connection.request(
        "POST", path, json.dumps(body), {"Authorization": f"Token {key}", "Content-Type": "application/json"}
    )
    response = connection.getresponse()
    response.read()
    return response.status


def _count_per_second(sites: list[Site], call: Callable[[Site], object]) -> float:
    """Have a client for each site call without a pause, and return the calls a second after a warm-up."""
    started = time.perf_counter() + SECONDS / 4
    deadline = started + SECONDS / 2

    def work(site: Site) -> int:
        site.connection = site.connect()
        calls = 0
        while time.perf_counter() < deadline:
            call(site)
            calls += started < time.perf_counter() <= deadline
        return calls

    with ThreadPoolExecutor(len(sites)) as pool:
        return sum(pool.map(work, sites)) / (deadline - started)
