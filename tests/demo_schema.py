"""Writes the demo's `schema.sql` anew from the migrations. Run it with `uv run python -m tests.demo_schema`."""

import re
import tempfile
from pathlib import Path

from tests import databases

FILE = Path(__file__).parents[1] / "memadmin/site/demo/data/schema.sql"
HEADER = "-- What the migrations make of an empty SQLite database. Written by `python -m tests.demo_schema`.\n"
# A full-text index makes its own tables.
OBJECTS = r"""SELECT sql FROM sqlite_master WHERE sql IS NOT NULL AND name NOT LIKE 'sqlite\_%' ESCAPE '\'
    AND name NOT IN (SELECT name FROM pragma_table_list WHERE type = 'shadow')
    ORDER BY type != 'table', tbl_name, name"""
STATISTICS = "SELECT printf('(%Q, %Q, %Q)', tbl, idx, stat) FROM sqlite_stat1 ORDER BY 1"
MIGRATIONS = "SELECT printf('(%Q, %Q, CURRENT_TIMESTAMP)', app, name) FROM django_migrations ORDER BY 1"


def dump(database):
    def select(sql):
        return [re.sub(r"\s+", " ", text) for (text,) in databases.query(database, sql)]

    statements = [
        *select(OBJECTS),
        "ANALYZE sqlite_master",
        "INSERT INTO sqlite_stat1 VALUES\n" + ",\n".join(select(STATISTICS)),
        "INSERT INTO django_migrations (app, name, applied) VALUES\n" + ",\n".join(select(MIGRATIONS)),
    ]
    return HEADER + "".join(f"{statement};\n" for statement in statements)


def dump_migrated(folder):
    databases.prepare(folder)
    return dump(folder / databases.FILE)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        FILE.write_text(dump_migrated(Path(scratch)))
