"""Sketches the memories that are already stored."""

from django.apps.registry import Apps
from django.db import migrations
from django.db.backends.base.schema import BaseDatabaseSchemaEditor

from memadmin.backends.local.approximate_index.quantization import fields_of


def sketch_rows(apps: Apps, editor: BaseDatabaseSchemaEditor) -> None:
    rows, sketches = (
        apps.get_model("local", name).objects.using(editor.connection.alias) for name in ("Row", "Sketch")
    )
    after = 0
    while chunk := list(rows.filter(pk__gt=after, sketch=None).order_by("pk")[:1000]):
        sketches.bulk_create(sketches.model(row_id=row.pk, **fields_of(row)) for row in chunk)
        after = chunk[-1].pk


class Migration(migrations.Migration):
    dependencies = [("local", "0004_sketches")]

    operations = [migrations.RunPython(sketch_rows, migrations.RunPython.noop)]
