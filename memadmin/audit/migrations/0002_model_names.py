"""Renames in Python alone. The tables keep their names, which ledgers and bookmarks may hold."""

from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("audit", "0001_initial")]

    operations = [
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.AlterModelTable("Inspection", "audit_inspection"),
                migrations.RenameModel("Inspection", "ChainCheck"),
            ]
        )
    ]
