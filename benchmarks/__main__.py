"""Runs the measures, and prints a table. It exits with 1 if a target is missed. Linux only."""

import argparse
import json
import sys
import tempfile
from dataclasses import asdict
from pathlib import Path

from benchmarks import results
from benchmarks.bench import Bench
from benchmarks.commands import erasure, transfer
from benchmarks.fairness import audit_size, backlog, distance, erasing, neighbours
from benchmarks.many_tenants import tenants
from benchmarks.measures import adds, demo, importing, retrieval, scale, search, serving, tracing
from benchmarks.pages import pages
from benchmarks.webhooks import webhooks

MEASURES = {
    measure.__name__: measure
    for measure in (
        *(retrieval, search, tracing, scale, pages, adds, importing, transfer, erasure, serving, demo),
        *(distance, neighbours, erasing, backlog, tenants, audit_size, webhooks),
    )
}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("data", type=Path, help="Holds one *memories.jsonl and one *questions.jsonl.")
    parser.add_argument("--postgresql", default="", metavar="URL", help="A server to make bench_… databases on.")
    parser.add_argument("--work", type=Path, help="Keep the stores here, so that the next run need not fill them.")
    parser.add_argument("--largest", type=int, default=1_000_000, help="How many memories the largest store has.")
    parser.add_argument("--only", choices=MEASURES, action="append", help="May be repeated.")
    parser.add_argument("--json", type=Path, help="Also write the rows here.")
    parser.add_argument("--chart", type=Path, help="Also draw them here, as SVG.")
    options, rows = parser.parse_args(), []
    print(results.HEAD, flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        work = (options.work or Path(scratch)).resolve()
        work.mkdir(parents=True, exist_ok=True)
        bench = Bench(options.data.resolve(), work, options.postgresql, options.largest)
        for row in (row for name in options.only or MEASURES for row in MEASURES[name](bench)):
            rows.append(row)
            print(row, flush=True)
    if options.json:
        options.json.write_text(json.dumps([*map(asdict, rows)]))
    if options.chart:
        options.chart.write_text(results.chart(rows), "utf-8")
    sys.exit(not all(row.met for row in rows))


if __name__ == "__main__":
    main()
