"""Runs the measures, and prints a table. It exits with 1 if a target is missed. Linux only."""

import argparse
import json
import sys
import tempfile
from dataclasses import asdict
from pathlib import Path

from benchmarks.bench import Bench
from benchmarks.measures import MEASURES, Row


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("data", type=Path, help="Holds one *memories.jsonl and one *questions.jsonl.")
    parser.add_argument("--postgresql", default="", metavar="URL", help="A server to make bench_… databases on.")
    parser.add_argument("--work", type=Path, help="Keep the stores here, so that the next run need not fill them.")
    parser.add_argument("--largest", type=int, default=1_000_000, help="How many memories the largest store has.")
    parser.add_argument("--only", choices=MEASURES, action="append", help="May be repeated.")
    parser.add_argument("--json", type=Path, help="Also write the rows here.")
    options, rows = parser.parse_args(), []
    print("| Measure | memadmin | Against | Ratio | Target | |\n|---|--:|---|--:|---|---|", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(
            options.data.resolve(), (options.work or Path(scratch)).resolve(), options.postgresql, options.largest
        )
        bench.work.mkdir(parents=True, exist_ok=True)
        for row in (row for name in options.only or MEASURES for row in MEASURES[name](bench)):
            rows.append(row)
            print(line(row), flush=True)
    if options.json:
        options.json.write_text(json.dumps([*map(asdict, rows)]))
    sys.exit(not all(row.met for row in rows))


def line(row: Row) -> str:
    target = f"≤ {row.at_most:g}" if row.at_most else f"≥ {row.at_least:g}"
    cells = (row.what, f"{row.ours:,.1f} {row.unit}", f"{row.against}: {row.theirs:,.1f}", f"{row.ratio:.2f}", target)
    return f"| {' | '.join(cells)} | {'met' if row.met else '**missed**'} |"


if __name__ == "__main__":
    main()
