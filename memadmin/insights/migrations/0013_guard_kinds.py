"""Adds the kinds of review item for withheld writes, injections and junk, and has each project scanned for them."""

from django.apps.registry import Apps
from django.db import migrations, models
from django.db.backends.base.schema import BaseDatabaseSchemaEditor


def forget_scans(apps: Apps, editor: BaseDatabaseSchemaEditor) -> None:
    """The worker scans a project that has no scan."""
    apps.get_model("insights", "Scan").objects.using(editor.connection.alias).filter(state="done").delete()


class Migration(migrations.Migration):
    dependencies = [
        ("insights", "0012_counted_events"),
    ]

    operations = [
        migrations.AlterField(
            model_name="reviewitem",
            name="kind",
            field=models.CharField(
                choices=[
                    ("relearned", "Relearned"),
                    ("withheld", "Withheld"),
                    ("injection", "Injection"),
                    ("sensitive", "Sensitive"),
                    ("conflict", "Conflict"),
                    ("feedback", "Feedback"),
                    ("duplicate", "Duplicate"),
                    ("junk", "Junk"),
                ],
                max_length=10,
            ),
        ),
        migrations.RunPython(forget_scans, migrations.RunPython.noop),
    ]
