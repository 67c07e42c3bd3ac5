"""Copies the run of each memory in the trash from its snapshot to its column."""

from django.apps.registry import Apps
from django.db import migrations
from django.db.backends.base.schema import BaseDatabaseSchemaEditor


def fill_run_ids(apps: Apps, editor: BaseDatabaseSchemaEditor) -> None:
    rows = apps.get_model("memories", "Trashed").objects.using(editor.connection.alias).order_by("pk")
    last_pk = 0
    while batch := list(rows.filter(pk__gt=last_pk).only("snapshot")[:500]):
        in_runs = [row for row in batch if row.snapshot.get("run_id")]
        for row in in_runs:
            row.run_id = row.snapshot["run_id"]
        rows.bulk_update(in_runs, ["run_id"])
        last_pk = batch[-1].pk


class Migration(migrations.Migration):
    dependencies = [("memories", "0018_trash_by_run")]

    operations = [migrations.RunPython(fill_run_ids, migrations.RunPython.noop)]
