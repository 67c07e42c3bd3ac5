"""An installation that is in use keeps the English model, until its operator switches."""

from django.apps.registry import Apps
from django.db import migrations
from django.db.backends.base.schema import BaseDatabaseSchemaEditor


def keep_model(apps: Apps, editor: BaseDatabaseSchemaEditor) -> None:
    alias = editor.connection.alias
    if any(apps.get_model("tenants", name).objects.using(alias).exists() for name in ("Tenant", "Staff")):
        source = {"name": "Xenova/all-MiniLM-L6-v2", "url": "", "encrypted_key": ""}
        apps.get_model("local", "SearchSettings").objects.using(alias).create(pk=1, sources=[source])


class Migration(migrations.Migration):
    dependencies = [("site", "0007_job_queue"), ("local", "0011_passages"), ("tenants", "0011_drop_allauth")]

    operations = [migrations.RunPython(keep_model, migrations.RunPython.noop)]
