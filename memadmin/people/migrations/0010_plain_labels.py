"""Lets "Soren" find a person called "Søren"."""

from django.apps.registry import Apps
from django.db import migrations, models
from django.db.backends.base.schema import BaseDatabaseSchemaEditor

from memadmin.backends.words import fold_letters


def fill_labels(apps: Apps, editor: BaseDatabaseSchemaEditor) -> None:
    people = apps.get_model("people", "Person").objects.using(editor.connection.alias)
    people.update(plain_label=models.F("folded_label"))
    accented = [(pk, label) for pk, label in people.values_list("pk", "folded_label").iterator() if not label.isascii()]
    for pk, label in accented:
        people.filter(pk=pk).update(plain_label=fold_letters(label))


class Migration(migrations.Migration):
    dependencies = [("people", "0009_hide_unfinished_erasures")]

    operations = [
        migrations.AddField("person", "plain_label", models.TextField(default="")),
        migrations.RunPython(fill_labels, migrations.RunPython.noop),
    ]
