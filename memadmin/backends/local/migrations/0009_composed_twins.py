"""Works out the twin hash of each stored memory from composed text, so that a repeat is known in any spelling."""

import json
from unicodedata import is_normalized, normalize

from django.apps.registry import Apps
from django.db import migrations
from django.db.backends.base.schema import BaseDatabaseSchemaEditor

from memadmin.core.secrets import keyed_hash

OWNERS = ("namespace", "user_id", "agent_id", "run_id", "subject")
CHUNK = 1000


def compose_twins(apps: Apps, editor: BaseDatabaseSchemaEditor) -> None:
    rows = apps.get_model("local", "Row").objects.using(editor.connection.alias)
    stored = rows.order_by("pk").values_list("pk", "project_id", "app_id", "text", "content", *OWNERS)
    after = 0
    while chunk := list(stored.filter(pk__gt=after)[:CHUNK]):
        for pk, project_id, app_id, text, content, *owners in chunk:
            wording = (text or json.dumps(content, ensure_ascii=False)).strip()
            if not all(is_normalized("NFC", part) for part in (*owners, wording)):
                names = [normalize("NFC", owner) or None for owner in owners]
                twin = keyed_hash("twin", project_id, app_id or None, *names, normalize("NFC", wording))
                rows.filter(pk=pk).update(twin=twin)
        after = chunk[-1][0]


class Migration(migrations.Migration):
    dependencies = [("local", "0008_lifecycle")]

    operations = [migrations.RunPython(compose_twins, migrations.RunPython.noop)]
