"""Renames a model and a field in Python alone. Triggers, indexes and statistics hang on the table, so no SQL runs."""

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("local", "0009_composed_twins")]

    operations = [
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.AlterModelTable("Row", "local_row"),
                migrations.RenameModel("Row", "StoredMemory"),
                migrations.RenameField("StoredMemory", "twin", "content_hash"),
                migrations.AlterField(
                    "StoredMemory", "content_hash", models.CharField(db_column="twin", db_index=True, max_length=32)
                ),
            ]
        )
    ]
