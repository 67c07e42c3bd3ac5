"""Gives long memories a vector and a sketch for each passage, and folds letters such as "ø" in the stored terms."""

from importlib import import_module

import django.db.models.deletion
from django.apps.registry import Apps
from django.db import migrations, models
from django.db.backends.base.schema import BaseDatabaseSchemaEditor

from memadmin.backends.local.approximate_index.quantization import fields_of
from memadmin.backends.local.conversion import to_memory
from memadmin.backends.words import build_index_text, fold_letters

_FIRST_INDEXES = import_module("memadmin.backends.local.migrations.0004_sketches").INDEXES
_LONG_TEXT = 300


def restore_triggers(apps: Apps, editor: BaseDatabaseSchemaEditor) -> None:
    """SQLite has rebuilt the table of sketches, which keeps their ids and drops the triggers."""
    if editor.connection.vendor == "sqlite":
        for statement in _FIRST_INDEXES["sqlite"][1:]:
            editor.execute(statement.replace("CREATE TRIGGER", "CREATE TRIGGER IF NOT EXISTS"))


def refresh_rows(apps: Apps, editor: BaseDatabaseSchemaEditor) -> None:
    rows, sketches = (
        apps.get_model("local", name).objects.using(editor.connection.alias) for name in ("StoredMemory", "Sketch")
    )
    after = 0
    while chunk := list(rows.filter(pk__gt=after).order_by("pk").values_list("pk", "terms", "text")[:1000]):
        after = chunk[-1][0]
        # A blank model has the worker embed them again. A record with no text has its content's words as terms.
        long = [pk for pk, terms, text in chunk if len((text or terms).encode()) > _LONG_TEXT]
        rows.filter(pk__in=long).update(vector_model="")
        for row in rows.filter(pk__in=[pk for pk, terms, _ in chunk if fold_letters(terms) != terms]):
            row.terms = build_index_text(to_memory(row))
            row.save(update_fields=["terms"])
            sketches.filter(row_id=row.pk).delete()
            sketches.create(row_id=row.pk, **fields_of(row))


class Migration(migrations.Migration):
    dependencies = [("local", "0010_stored_memory")]

    operations = [
        migrations.CreateModel(
            name="SearchSettings",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("sources", models.JSONField(default=list)),
                ("reranks", models.BooleanField(default=False)),
            ],
        ),
        migrations.AddField("storedmemory", "passages", models.BinaryField(null=True)),
        migrations.RunPython(migrations.RunPython.noop, restore_triggers),
        migrations.AlterField(
            "sketch",
            "row",
            models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE,
                related_name="+",
                related_query_name="sketch",
                to="local.storedmemory",
            ),
        ),
        migrations.RunPython(restore_triggers, migrations.RunPython.noop),
        migrations.RunPython(refresh_rows, migrations.RunPython.noop),
    ]
