"""Converts the JSON columns that were made on PostgreSQL before the engine kept them as text."""

from django.apps import apps as installed
from django.apps.registry import Apps
from django.db import migrations
from django.db.backends.base.schema import BaseDatabaseSchemaEditor

COLUMNS = """SELECT table_name, string_agg(format('ALTER %%I TYPE text', column_name), ', ')
    FROM information_schema.columns
    WHERE table_schema = current_schema() AND data_type = 'jsonb' AND table_name = ANY(%s) GROUP BY 1"""


def convert(apps: Apps, editor: BaseDatabaseSchemaEditor) -> None:
    if editor.connection.vendor == "postgresql":
        with editor.connection.cursor() as cursor:
            cursor.execute(COLUMNS, [[model._meta.db_table for model in installed.get_models()]])
            for table, changes in cursor.fetchall():
                editor.execute(f"ALTER TABLE {editor.quote_name(table)} {changes}")


class Migration(migrations.Migration):
    dependencies = [("core", "0001_initial")]

    operations = [migrations.RunPython(convert, migrations.RunPython.noop)]
