"""Times `memadmin erase` on SQLite, beside a bare VACUUM of the same store. `docs/erasure.md` has the figures."""

import argparse
import json
import os
import sqlite3
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from transfer import rows, run

TENANT = "benchmark/erasure"
BUDGET_SECONDS = 10
VECTOR_BYTES = 384


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000)
    count = parser.parse_args().rows
    with tempfile.TemporaryDirectory() as name:
        source, out, database = Path(name, "in.jsonl"), Path(name, "out"), Path(name, "memadmin.sqlite3")
        env = os.environ | {"MEMADMIN_DATA_DIR": name, "MEMADMIN_ENV_FILE": "", "DATABASE_URL": ""}
        with source.open("w") as file:  # One row in a hundred is theirs, so they lie all over the file.
            for number, row in enumerate(rows(count)):
                print(json.dumps(row if number % 100 else row | {"user_id": "leaver"}), file=file)
        run(env, out, "tenant", "add", TENANT)
        run(env | {"MEMADMIN_EMBEDDING_MODEL": ""}, out, "import", TENANT, str(source))
        with closing(sqlite3.connect(database, isolation_level=None)) as bare:
            bare.execute("UPDATE local_row SET vector = randomblob(?)", [VECTOR_BYTES])
            started = time.monotonic()
            bare.executescript("VACUUM; PRAGMA wal_checkpoint(TRUNCATE)")
            floor = time.monotonic() - started
        _, seconds = run(env, out, "erase", TENANT, "--user", "leaver", "--yes")
        receipt = json.loads(out.read_text())
        assert receipt["verified"]
        print(
            f"Erased {receipt['stores'][0]['removed']:,} of {count:,} memories ({database.stat().st_size / 1e6:.0f} MB)"
        )
        print(f"The whole command: {seconds:.1f} s. A bare VACUUM: {floor:.1f} s. Ratio: {seconds / floor:.1f}.")
    if seconds >= BUDGET_SECONDS:
        sys.exit(f"Over the budget of {BUDGET_SECONDS} s.")


if __name__ == "__main__":
    main()
