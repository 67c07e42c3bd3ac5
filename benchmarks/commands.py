"""Measures the long commands on 100,000 memories: the memory that files take, and the time that an erasure takes."""

import csv
import json
import os
import shutil
import subprocess
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks import corpus
from benchmarks.bench import TENANT, Bench
from benchmarks.results import Row
from tests.live import Installation


@dataclass(frozen=True)
class Cost:
    megabytes: float  # Resident, at the peak.
    seconds: float


def transfer(bench: Bench) -> Iterator[Row]:
    """Without the model, whose size is fixed. Idle is the same command with one row, which loads all that it needs."""
    count, out = min(corpus.DISTINCT, bench.largest), bench.work / "out"
    for format in ("jsonl", "json", "csv"):
        installation, sizes = bench.store("SQLite", 0), {f"{TENANT}-idle": 1, TENANT: count}
        installation.env["MEMADMIN_EMBEDDING_MODEL"] = ""
        installation.run("tenant", "add", f"{TENANT}-idle")
        costs = {
            "importing": [_cost(installation, out, "import", at, _file(bench, format, n)) for at, n in sizes.items()]
        }
        assert out.read_text() == f"Imported: {count:,}.\n"
        if format != "json":
            costs["exporting"] = [_cost(installation, out, "export", at, "--format", format) for at in sizes]
            assert out.read_bytes().count(b"\n") == count + (format == "csv")
        for act, (idle, busy) in costs.items():
            what = f"Memory beyond idle for {count:,} rows: {act} {format}"
            yield Row(what, max(busy.megabytes - idle.megabytes, 0.1), "the budget", 300, "MB", at_most=1)


def erasure(bench: Bench) -> Iterator[Row]:
    """Four people's memories are made one person's, so they lie all over the file."""
    size, folder = min(corpus.DISTINCT, bench.largest), bench.work / "erasure"
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(bench.store("SQLite", size).data_dir, folder)
    installation = Installation(folder, DATABASE_URL=None, DJANGO_SETTINGS_MODULE="memadmin.settings")
    link = """from memadmin.core.access import COMMAND; from memadmin.people import aliases
for n in (1, 2, 3): aliases.link_alias(COMMAND, Person.objects.get(user_id="user-0").digest, f"user-{n}")"""
    installation.run("shell", "--command", link)
    cost = _cost(installation, out := bench.work / "out", "erase", TENANT, "--user", "user-0", "--yes", "--now")
    receipt = json.loads(out.read_text())
    assert receipt["verified"]
    what = f"Erasing {receipt['stores'][0]['removed']:,} of {size:,}, rewrite included"
    yield Row(what, cost.seconds, "the budget", 10, "s", at_most=1)


def _cost(installation: Installation, out: Path, *args: str) -> Cost:
    started = time.monotonic()
    with out.open("w") as file:
        process = subprocess.Popen([*installation.command, *args], env=installation.env, stdout=file)
        _, status, usage = os.wait4(process.pid, 0)
    assert not status, f"`memadmin {args[0]}` failed."
    return Cost(usage.ru_maxrss * 1024 / 1e6, time.monotonic() - started)


def _file(bench: Bench, format: str, count: int) -> str:
    rows = _rows(bench, count)
    with (path := bench.work / f"in.{format}").open("w", newline="") as file:
        if format == "csv":
            writer = csv.writer(file)
            writer.writerow(next(_rows(bench, 1)))
            writer.writerows([v if isinstance(v, str) else json.dumps(v) for v in row.values()] for row in rows)
        elif format == "json":  # On one line, as `json.dump` writes it.
            file.write('{"results": [')
            file.writelines(("," if number else "") + json.dumps(row) for number, row in enumerate(rows))
            file.write("]}")
        else:
            file.writelines(json.dumps(row) + "\n" for row in rows)
    return str(path)


def _rows(bench: Bench, count: int) -> Iterator[dict[str, Any]]:
    for number, text in enumerate(corpus.texts(bench.data, count)):
        yield {
            "id": f"m-{number}",
            "memory": text,
            "user_id": f"user-{number % 5000}",
            "categories": ["travel", "work"],
            "metadata": {"channel": "chat", "turn": number},
            "created_at": f"2025-03-{1 + number % 28:02}T14:05:00Z",
        }
