"""Gives the demo's new database its tables at once. Running every migration would take half of its first start."""

from django.db import connection

from memadmin.core.cli.base import migration_lock
from memadmin.site.demo.content import DATA

FILE = DATA / "schema.sql"


def load_schema() -> None:
    """Fill a database that has no table yet. `migrate` then applies whatever migrations are newer than the file."""
    with migration_lock():
        if not connection.introspection.table_names():
            connection.connection.executescript(f"BEGIN; {FILE.read_text(encoding='utf-8')} COMMIT;")
            connection.close()  # A new connection reads the planner's statistics.
