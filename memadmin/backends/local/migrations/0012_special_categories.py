"""Labels the stored memories with their special categories."""

import json

from django.apps.registry import Apps
from django.db import migrations, models
from django.db.backends.base.schema import BaseDatabaseSchemaEditor

from memadmin.backends.special_categories import find_special_categories

KINDS = [("tag", "Tag"), ("category", "Category"), ("special", "Special"), ("value", "Value"), ("item", "Item")]


def label_rows(apps: Apps, editor: BaseDatabaseSchemaEditor) -> None:
    rows, facets = (
        apps.get_model("local", name).objects.using(editor.connection.alias) for name in ("StoredMemory", "Facet")
    )
    after = 0
    while chunk := list(rows.filter(pk__gt=after).order_by("pk").values_list("pk", "text", "content")[:1000]):
        after = chunk[-1][0]
        facets.bulk_create(
            facets.model(row_id=pk, kind="special", is_text=True, value=name)
            for pk, text, content in chunk
            for name in find_special_categories(text or json.dumps(content, ensure_ascii=False))
        )


def drop_labels(apps: Apps, editor: BaseDatabaseSchemaEditor) -> None:
    apps.get_model("local", "Facet").objects.using(editor.connection.alias).filter(kind="special").delete()


class Migration(migrations.Migration):
    dependencies = [("local", "0011_passages")]

    operations = [
        migrations.AlterField("facet", "kind", models.CharField(choices=KINDS, max_length=8)),
        migrations.RunPython(label_rows, drop_labels),
    ]
