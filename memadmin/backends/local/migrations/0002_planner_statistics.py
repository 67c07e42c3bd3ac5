"""Gives SQLite's planner fixed statistics, so that a query takes the same index however much is stored.

With none, it takes `project_id = ?` to be as narrow as `user_id = ?`, and reads a whole project to find one memory.
A migration that rebuilds the table drops them, and must run `describe_indexes` again.
"""

from django.apps.registry import Apps
from django.db import migrations
from django.db.backends.base.schema import BaseDatabaseSchemaEditor

# Rows in a large store, and then rows that share a value of the index's first column, first two columns, and so on.
STATISTICS = {
    "row_by_time": "1000000000 500000 1",
    "row_by_app": "1000000000 500000 200000 1",
    "row_by_agent": "1000000000 500000 50000 1",
    "row_by_subject": "1000000000 500000 50 1",
    "row_by_user": "1000000000 500000 40 1",
    "row_by_run": "1000000000 500000 100 1",
    "row_by_id": "1000000000 500000 1",
}


def describe_indexes(apps: Apps, editor: BaseDatabaseSchemaEditor) -> None:
    if editor.connection.vendor != "sqlite":
        return
    editor.execute("ANALYZE sqlite_master")  # Creates the table of statistics.
    editor.execute("DELETE FROM sqlite_stat1 WHERE tbl = 'local_row'")
    for index, statistics in STATISTICS.items():
        editor.execute("INSERT INTO sqlite_stat1 VALUES ('local_row', %s, %s)", [index, statistics])
    editor.execute("ANALYZE sqlite_master")  # Loads it.


class Migration(migrations.Migration):
    dependencies = [("local", "0001_initial")]

    operations = [migrations.RunPython(describe_indexes, migrations.RunPython.noop)]
