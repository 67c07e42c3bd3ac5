"""Measures the peak memory of an import and an export in each format. `docs/import-export.md` has the figures."""

import argparse
import csv
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

TENANT = "benchmark/transfer"
BUDGET_MB = 300
FORMATS = ("jsonl", "json", "csv")
WORDS = [
    "likes",
    "avoids",
    "prefers",
    "visits",
    "tea",
    "coffee",
    "trains",
    "Lisbon",
    "Osaka",
    "mornings",
    "jazz",
    "hiking",
    "lentils",
    "chess",
    "sister",
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--format", choices=FORMATS, action="append", help="Only this one. May be repeated.")
    parser.add_argument("--model", action="store_true", help="Embed each text, as an installation does by default.")
    options = parser.parse_args()
    print(f"{options.rows:,} memories\n{'':<14} idle MB  peak MB  beyond  seconds", flush=True)
    beyond = [mb for format in options.format or FORMATS for mb in measure(format, options.rows, options.model)]
    if max(beyond) >= BUDGET_MB:
        sys.exit(f"Over the budget of {BUDGET_MB} MB.")


def measure(format: str, count: int, model: bool) -> Iterator[float]:
    """Idle is the same command with one row, so that it has loaded all that it needs."""
    with tempfile.TemporaryDirectory() as name:
        folder, out = Path(name), Path(name) / "out"
        env = os.environ | {"MEMADMIN_DATA_DIR": name, "MEMADMIN_ENV_FILE": "", "DATABASE_URL": ""}
        env |= {} if model else {"MEMADMIN_EMBEDDING_MODEL": ""}
        sizes = {f"{TENANT}-idle": 1, TENANT: count}
        for tenant in sizes:
            run(env, out, "tenant", "add", tenant)
        yield report(
            f"import {format}", *(run(env, out, "import", t, sample(folder, format, n)) for t, n in sizes.items())
        )
        assert out.read_text() == f"Imported: {count:,}.\n"
        if format != "json":
            yield report(f"export {format}", *(run(env, out, "export", t, "--format", format) for t in sizes))
            with out.open("rb") as file:
                assert sum(1 for _ in file) == count + (format == "csv")


def run(env: dict[str, str], out: Path, *args: str) -> tuple[float, float]:
    """A command's peak resident memory in MB, and its seconds."""
    started = time.monotonic()
    with out.open("w") as file:
        process = subprocess.Popen([sys.executable, "-m", "memadmin", *args], env=env, stdout=file)
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"`memadmin {args[0]}` failed.")
    return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6, time.monotonic() - started


def report(name: str, idle: tuple[float, float], busy: tuple[float, float]) -> float:
    print(f"{name:<14} {idle[0]:7.0f}  {busy[0]:7.0f}  {busy[0] - idle[0]:6.0f}  {busy[1]:7.0f}", flush=True)
    return busy[0] - idle[0]


def sample(folder: Path, format: str, count: int) -> str:
    with (path := folder / f"in.{format}").open("w", newline="") as file:
        if format == "csv":
            writer = csv.writer(file)
            writer.writerow(next(rows(1)))
            writer.writerows([v if isinstance(v, str) else json.dumps(v) for v in row.values()] for row in rows(count))
        elif format == "json":  # On one line, as `json.dump` writes it.
            file.write('{"results": [')
            file.writelines(("," if number else "") + json.dumps(row) for number, row in enumerate(rows(count)))
            file.write("]}")
        else:
            file.writelines(json.dumps(row) + "\n" for row in rows(count))
    return str(path)


def rows(count: int) -> Iterator[dict[str, Any]]:
    dice = random.Random(1)
    for number in range(count):
        yield {
            "id": f"m-{number}",
            "memory": " ".join(dice.choices(WORDS, k=20)),
            "user_id": f"user-{number % 5000}",
            "categories": dice.sample(WORDS, 2),
            "metadata": {"channel": "chat", "turn": number},
            "created_at": f"2025-03-{1 + number % 28:02}T14:05:00Z",
        }


if __name__ == "__main__":
    main()
