"""Hides the people whose erasure waits for a legal hold, or for a store that could not be read."""

from django.apps.registry import Apps
from django.db import migrations
from django.db.backends.base.schema import BaseDatabaseSchemaEditor


def hide_unfinished(apps: Apps, editor: BaseDatabaseSchemaEditor) -> None:
    suppressions = apps.get_model("people", "Suppression").objects.using(editor.connection.alias)
    erasures = apps.get_model("privacy", "Erasure").objects.using(editor.connection.alias)
    for people, state, rounds, findings in erasures.values_list("people", "state", "rounds", "findings").iterator():
        statuses = {found["status"] for name, found in findings.items() if name.endswith((".own", ".mem0"))}
        if (state != "done" and not rounds) or statuses - {"clean"}:
            suppressions.filter(digest__in=people).update(unserved=True)


class Migration(migrations.Migration):
    dependencies = [("people", "0008_unserved"), ("privacy", "0008_model_names")]

    operations = [migrations.RunPython(hide_unfinished, migrations.RunPython.noop)]
