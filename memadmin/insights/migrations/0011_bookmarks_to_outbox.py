from itertools import groupby, islice
from typing import Any

from django.db import migrations, models

REFS_PER_MESSAGE = 50


def publish_unreviewed(apps: Any, schema_editor: Any) -> None:
    """Put a message in the outbox for each revision and feedback that lies past its table's bookmark."""
    message_model = apps.get_model("core", "OutboxMessage")
    bookmarks = dict(apps.get_model("insights", "Bookmark").objects.values_list("table", "last"))
    for name in ("Revision", "Feedback"):
        model = apps.get_model("memories", name)
        # Without a bookmark no worker has run, so each project's first scan is still to come.
        if model._meta.db_table in bookmarks:
            rows = model.objects.filter(pk__gt=bookmarks[model._meta.db_table]).order_by("project", "pk")
            topic = models.F("action") if name == "Revision" else models.Value("memory.rated")
            changes = rows.values_list("project", topic, "handle").iterator()
            for (project_id, action), group in groupby(changes, key=lambda change: change[:2]):
                while handles := [handle for *_, handle in islice(group, REFS_PER_MESSAGE)]:
                    message_model.objects.create(consumer="review", tenant_id=project_id, topic=action, refs=handles)


class Migration(migrations.Migration):
    dependencies = [
        ("core", "0003_outbox"),
        ("insights", "0010_model_names"),
        ("memories", "0016_model_names"),
    ]

    operations = [
        migrations.RunPython(publish_unreviewed, migrations.RunPython.noop),
        migrations.DeleteModel(name="Bookmark"),
    ]
