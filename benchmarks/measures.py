"""Measures what agents and operators feel: search, adds, an import and the server itself."""

import json
import shutil
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from benchmarks import corpus
from benchmarks.bench import SMALL, TENANT, Bench, Site, evict, megabytes, p95s, script, settle, timings
from benchmarks.pages import addresses
from benchmarks.results import Row
from memadmin.backends.inference import catalogue
from memadmin.backends.inference.downloads import download_model
from tests.live import Installation, wait_for

WITH_MEM0 = ("uv", "run", "--quiet", "--with", "mem0ai==2.2.1", "--with", "psycopg[pool]", "python")


def peer(bench: Bench, name: str, *args: object, site: Site | None = None) -> Any:
    installation = site.installation if site else bench.store("SQLite", 2500)
    python = WITH_MEM0 if name.startswith("mem0") else (sys.executable,)
    return script(installation, "peers", name, bench.data, bench.work, *args, python=python)


def retrieval(bench: Bench) -> Iterator[Row]:
    [memories], questions = bench.data.glob("*memories.jsonl"), corpus.read(bench.data, "questions")

    def rank(**options: Any) -> list[float]:
        found = [(asked, site.search(asked["question"], user_id=asked["user_id"], **options)) for asked in questions]
        return [
            next((rank for rank, hit in enumerate(hits, 1) if hit["metadata"]["ref"] in asked["relevant"]), np.inf)
            for asked, hits in found
        ]

    assert corpus.embedder()
    assert download_model(catalogue.RERANKER)
    with bench.site("SQLite", 0) as site:
        site.installation.run("shell", "--command", "SearchSettings.objects.create(pk=1, reranks=True)")
        site.installation.run("import", TENANT, memories)
        ranks = rank()
        reranked = rank(options={"rerank": True})
    yield Row("Retrieval, hit@10", 100 * np.isfinite(ranks).mean(), "the aim", 88, "%", at_least=1)
    yield Row("Retrieval, MRR@10", 100 * np.reciprocal(ranks, dtype=float).mean(), "the aim", 66, "%", at_least=1)
    yield Row("Reranked, MRR@10", 100 * np.reciprocal(reranked, dtype=float).mean(), "the aim", 73, "%", at_least=1)


def search(bench: Bench) -> Iterator[Row]:
    with bench.site("SQLite", 2500) as site:
        [ours] = p95s(bench.asks(site.size), lambda ask: site.search(ask[0], user_id=ask[1]))
    what = "Search at 2,500, SQLite"
    yield Row(what, ours, "mem0ai, Qdrant", peer(bench, "mem0_search", 2500)[0][0], "ms", at_most=1 / 3)
    yield Row(what, ours, "the floor", peer(bench, "floor", 2500), "ms", at_most=3)
    if bench.postgresql:
        with bench.site("PostgreSQL", min(corpus.DISTINCT, bench.largest)) as site:
            [ours] = p95s(bench.asks(site.size), lambda ask: site.search(ask[0], user_id=ask[1]))
            count = np.mean([len(site.search(question, user_id=person)) for question, person in bench.asks(site.size)])
        (scanning, _), (theirs, their_count) = peer(bench, "mem0_search", site.size, bench.new_database("mem0"))
        what = f"Search at {site.size:,}, PostgreSQL"
        yield Row(what, ours, "mem0ai, pgvector", theirs, "ms")
        yield Row(what, count, "mem0ai's results", their_count, "results of 10", at_least=1)
        yield Row(what, ours, "mem0ai without its index", scanning, "ms", at_most=1)


def tracing(bench: Bench) -> Iterator[Row]:
    """Two servers on copies of one store, one with traces off. The mean includes waiting for traces to be stored."""
    store, folder = bench.store("SQLite", 2500), bench.work / "untraced"
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(store.data_dir, folder)
    twin = Installation(folder, DATABASE_URL=None, DJANGO_SETTINGS_MODULE="memadmin.settings")
    twin.run("shell", "--command", "Tenant.objects.update(trace_days=0)")
    with bench.site("SQLite", 2500) as traced, twin.serve() as server:
        settle(server)
        sites, asks = (traced, Site(twin, server, traced.key, traced.size)), bench.asks(traced.size)
        calls = [lambda ask, site=site: site.search(ask[0], user_id=ask[1]) for site in sites]
        times = np.vstack([timings(asks, *calls), timings(asks, *reversed(calls))[:, ::-1]])  # Each goes first once.
    stored = [each.query("SELECT count(*) FROM memories_trace")[0][0] for each in (store, twin)]
    assert stored[0] - stored[1] >= len(times), "Traces were not stored as the policies say."
    for name, average in (("median", np.median), ("mean", np.mean)):
        ours, theirs = average(times, axis=0).tolist()
        yield Row(f"A traced search, {name}", ours, "traces off", theirs, "ms", at_most=1.1)


def scale(bench: Bench) -> Iterator[Row]:
    for database in bench.databases:
        with bench.site(database, SMALL) as small, bench.site(database, bench.largest) as large:
            yield from _scale(bench, database, small, large)


def _scale(bench: Bench, database: str, small: Site, large: Site) -> Iterator[Row]:
    def one_pass(what: str, at_most: float = 0) -> Row:
        ours, theirs = p95s(
            list(zip(bench.asks(large.size), bench.asks(small.size), strict=True)),
            lambda asks: large.search(asks[0][0], user_id=asks[0][1]),
            lambda asks: small.search(asks[1][0], user_id=asks[1][1]),
        )
        return Row(f"Search at {large.size:,}, {database}, {what}", ours, f"at {SMALL:,}", theirs, "ms", at_most)

    if database == "SQLite":
        for site in (small, large):
            evict(site.installation.data_dir / "memadmin.sqlite3")
    yield one_pass("first pass")
    yield one_pass("second pass", at_most=1.5)
    agent, step = corpus.agent(large.size // 2), 13
    ours, theirs = p95s(
        bench.asks(large.size)[::3],
        lambda ask: large.search(ask[0], agent_id=agent, user_id="*"),
        lambda ask: large.search(ask[0], user_id=ask[1]),
    )
    what = f"One scope of {min(large.size, corpus.DISTINCT):,}, {database}"
    yield Row(what, ours, "one of 250", theirs, "ms", at_most=10)
    found = [{hit["id"] for hit in large.search(text, agent_id=agent, user_id="*")} for text in bench.questions[::step]]
    exact = peer(bench, "exact_top", agent, step, site=large)
    shared = np.mean([len(some.intersection(best)) for some, best in zip(found, exact, strict=True)])
    yield Row(what, shared, "an exact scan", np.mean([*map(len, exact)]), "of its top 10", at_least=0.95)


def adds(bench: Bench) -> Iterator[Row]:
    count, clients = 1600, 8
    texts = corpus.texts(bench.data, count)

    def send(client: int) -> None:
        connection = site.connect()
        for text in texts[client::clients]:
            site.post("/v3/memories/add/", {"messages": text, "user_id": f"user-{client}", "infer": False}, connection)

    with bench.site("SQLite", 0) as site, ThreadPoolExecutor(clients) as pool:
        started = time.perf_counter()
        list(pool.map(send, range(clients)))
        ours = count / (time.perf_counter() - started)
    yield Row("Adds from 8 clients", ours, "mem0ai, Qdrant", peer(bench, "mem0_adds", count), "a second")


def importing(bench: Bench) -> Iterator[Row]:
    count, file = 20_000, bench.work / "import.jsonl"
    rows = (
        {"memory": text, "user_id": corpus.person(n, count)} for n, text in enumerate(corpus.texts(bench.data, count))
    )
    file.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    installation, started = bench.store("SQLite", 0), time.perf_counter()
    installation.run("import", TENANT, file)
    ours = count / (time.perf_counter() - started)
    yield Row("Import", ours, "the embedder alone", peer(bench, "embedding", count // 4), "a second", at_least=0.7)


def demo(bench: Bench) -> Iterator[Row]:
    seconds = []
    for _ in range(4):  # The first may download the model.
        with TemporaryDirectory(dir=bench.work) as folder:
            started = time.perf_counter()
            with Installation(folder, DATABASE_URL=None).start("--demo") as server:
                wait_for(lambda: server.link, "the link")
                seconds.append(time.perf_counter() - started)
    yield Row("A first demo prints its link", float(np.median(seconds[1:])), "the budget", 15, "s", at_most=1)


def serving(bench: Bench) -> Iterator[Row]:
    installation, seconds = bench.store("SQLite", bench.largest), []
    for _ in range(4):
        started = time.perf_counter()
        with installation.serve():
            seconds.append(time.perf_counter() - started)
    yield Row("A warm start", float(np.median(seconds[1:])), "the budget", 3, "s", at_most=1)
    with bench.site("SQLite", bench.largest) as site:
        for paths in addresses(bench, site).values():
            site.page(paths[0])
        for question, person in bench.asks(site.size):
            site.search(question, user_id=person)
        settle(site.server)
        used = megabytes(site.server)
    yield Row(f"Memory at {site.size:,}, all processes", used, "the budget", 900, "MB", at_most=1)
