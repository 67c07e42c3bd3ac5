from django.apps.registry import Apps
from django.db import migrations, models
from django.db.backends.base.schema import BaseDatabaseSchemaEditor


def describe_deletes(apps: Apps, schema_editor: BaseDatabaseSchemaEditor) -> None:
    """Until now, a row was either a delete or an add whose facts Mem0 extracts."""
    deletes = apps.get_model("memories", "Pending").objects.using(schema_editor.connection.alias)
    deletes.filter(action="memory.deleted").update(kind="delete", wholesale=models.F("forgets"))


class Migration(migrations.Migration):
    dependencies = [
        ("memories", "0013_roles_in_stored_traces"),
    ]

    operations = [
        migrations.AddField(
            model_name="copy",
            name="copied",
            field=models.PositiveIntegerField(default=0),
        ),
        migrations.AddField(
            model_name="forward",
            name="former_id",
            field=models.CharField(blank=True, max_length=255),
        ),
        migrations.AddField(
            model_name="pending",
            name="account",
            field=models.CharField(blank=True, max_length=32),
        ),
        migrations.AddField(
            model_name="pending",
            name="after",
            field=models.JSONField(default=dict),
        ),
        migrations.AddField(
            model_name="pending",
            name="before",
            field=models.JSONField(default=dict),
        ),
        migrations.AddField(
            model_name="pending",
            name="code",
            field=models.CharField(blank=True, max_length=40),
        ),
        migrations.AddField(
            model_name="pending",
            name="kind",
            field=models.CharField(
                choices=[
                    ("add", "Add"),
                    ("extract", "Extract"),
                    ("edit", "Edit"),
                    ("delete", "Delete"),
                    ("redact", "Redact"),
                ],
                default="extract",
                max_length=10,
            ),
        ),
        migrations.AddField(
            model_name="pending",
            name="marks",
            field=models.JSONField(default=list),
        ),
        migrations.AddField(
            model_name="pending",
            name="note",
            field=models.TextField(blank=True),
        ),
        migrations.AddField(
            model_name="pending",
            name="notice_at",
            field=models.DateTimeField(db_index=True, null=True),
        ),
        migrations.AddField(
            model_name="pending",
            name="once",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="pending",
            name="resent",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="pending",
            name="wholesale",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="pending",
            name="with_copies",
            field=models.BooleanField(default=False),
        ),
        migrations.RunPython(describe_deletes, migrations.RunPython.noop),
    ]
