"""What memadmin is compared with, each in process: `mem0ai` with the same model, the bare floor, and the embedder."""

import json
import os
import sqlite3
import sys
import tempfile
import time
import uuid
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import django
import numpy as np

from benchmarks import corpus
from benchmarks.bench import Bench, p95s
from memadmin.backends.inference.vectors import unpack_vectors
from memadmin.core.db.chunks import chunks

DIMENSIONS = 384


def mem0(scratch: str, url: str) -> Any:
    os.environ.update(MEM0_TELEMETRY="false", MEM0_DIR=scratch)
    from mem0 import Memory

    store = {"connection_string": url} if url else {"path": f"{scratch}/qdrant", "on_disk": True}
    unused = {"provider": "openai", "config": {"api_key": "unused", "openai_base_url": "http://127.0.0.1:9"}}
    memory = Memory.from_config(
        {
            "vector_store": {
                "provider": "pgvector" if url else "qdrant",
                "config": store | {"embedding_model_dims": DIMENSIONS},
            },
            "llm": unused,
            "embedder": unused,
            "history_db_path": f"{scratch}/history.db",
        }
    )
    memory.embedding_model = SimpleNamespace(embed=lambda text, *_, **__: corpus.embedder().embed([text])[0].tolist())
    memory.vector_store.keyword_search = lambda **_: None  # Vectors only, which is its fastest.
    return memory


def mem0_search(bench: Bench, scratch: str, size: str, url: str = "") -> list[tuple[float, float]]:
    """The 95th percentile and the mean number of results. On pgvector, first without its index, and then with it."""
    memory, texts = mem0(scratch, url), corpus.texts(bench.data, int(size))
    packed = corpus.vectors(texts, bench.work / "vectors.npy")
    if url:
        memory.vector_store._ensure_collection()
        with memory.vector_store._get_cursor(commit=True) as cursor:  # It is built last, which is much quicker.
            [index] = cursor.execute("SELECT pg_get_indexdef('mem0_hnsw_idx'::regclass)").fetchone()
            cursor.execute("DROP INDEX mem0_hnsw_idx")
    for numbers in chunks(range(len(texts))):
        memory.vector_store.insert(
            vectors=unpack_vectors([packed[n].tobytes() for n in numbers], DIMENSIONS).tolist(),
            ids=[str(uuid.uuid4()) for _ in numbers],
            payloads=[{"data": texts[n], "user_id": corpus.person(n, len(texts))} for n in numbers],
        )

    def measure() -> tuple[float, float]:
        counts = []

        def search(ask: tuple[str, str]) -> None:
            counts.append(len(memory.search(ask[0], filters={"user_id": ask[1]}, top_k=10)["results"]))

        return p95s(bench.asks(len(texts)), search)[0], float(np.mean(counts))

    def after(sql: str) -> tuple[float, float]:
        with memory.vector_store._get_cursor(commit=True) as cursor:
            cursor.execute(f"{sql}; ANALYZE mem0")
        return measure()

    return [after(""), after(f"SET maintenance_work_mem = '1GB'; {index}")] if url else [measure()]


def mem0_adds(bench: Bench, scratch: str, count: str) -> float:
    memory, texts = mem0(scratch, ""), corpus.texts(bench.data, int(count))
    memory.add("A first one", user_id="first", infer=False)
    started = time.perf_counter()
    for number, text in enumerate(texts):
        memory.add(text, user_id=f"user-{number % 8}", infer=False)
    return len(texts) / (time.perf_counter() - started)


def floor(bench: Bench, scratch: str, size: str) -> float:
    """The model, and a person's vectors read from SQLite and scanned with numpy."""
    embedder, database = corpus.embedder(), sqlite3.connect(f"{scratch}/floor.db")
    texts = corpus.texts(bench.data, int(size))
    vectors = unpack_vectors([each.tobytes() for each in corpus.vectors(texts, bench.work / "vectors.npy")], DIMENSIONS)
    database.executescript("CREATE TABLE m (person, text, vector); CREATE INDEX by_person ON m (person)")
    rows = ((corpus.person(n, len(texts)), text, vectors[n].tobytes()) for n, text in enumerate(texts))
    database.executemany("INSERT INTO m VALUES (?, ?, ?)", rows)

    def search(ask: tuple[str, str]) -> list[str]:
        found = database.execute("SELECT text, vector FROM m WHERE person = ?", ask[1:]).fetchall()
        matrix = np.frombuffer(b"".join(vector for _, vector in found), np.float32).reshape(len(found), -1)
        return [found[place][0] for place in np.argsort(-(matrix @ embedder.embed(ask[:1])[0]))[:10]]

    return p95s(bench.asks(len(texts)), search)[0]


def embedding(bench: Bench, scratch: str, count: str) -> float:
    embedder, texts = corpus.embedder(), corpus.texts(bench.data, int(count))
    started = time.perf_counter()
    for text in texts:
        embedder.pack([text])
    return len(texts) / (time.perf_counter() - started)


def exact_top(bench: Bench, scratch: str, agent_id: str, step: str) -> list[list[str]]:
    """The ids that a scan of every memory in the scope puts first."""
    from memadmin.backends.contract import Search
    from memadmin.backends.filters import Field, equals
    from memadmin.core.access import COMMAND
    from memadmin.memories.stores import Stores

    [store], where = Stores(COMMAND).backends, equals(Field.AGENT_ID, agent_id)
    rankings = (store.search(where, Search(text, 10, 0.1, exact=True)) for text in bench.questions[:: int(step)])
    return [[hit.memory.id for hit in ranking.hits] for ranking in rankings]


if __name__ == "__main__":
    django.setup()
    name, data, work, *arguments = sys.argv[1:]
    with tempfile.TemporaryDirectory(dir=work) as folder:
        print(json.dumps(globals()[name](Bench(Path(data), Path(work), "", 0), folder, *arguments)))
