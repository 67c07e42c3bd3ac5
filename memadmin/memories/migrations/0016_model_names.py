"""Renames three models. The tables keep their names, which ledgers and bookmarks may hold."""

from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("agents", "0015_reset_guard"), ("memories", "0015_upload_namespaces")]

    operations = [
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.AlterModelTable("Opening", "memories_opening"),
                migrations.RenameModel("Opening", "Unmasking"),
                migrations.AlterModelTable("Pending", "memories_pending"),
                migrations.RenameModel("Pending", "PendingChange"),
                migrations.AlterModelTable("Forward", "memories_forward"),
                migrations.RenameModel("Forward", "HandleRedirect"),
            ],
            # Django names a many-to-many column after the model that it points to.
            database_operations=[
                migrations.RunSQL(
                    "ALTER TABLE agents_call_deletes RENAME COLUMN pending_id TO pendingchange_id",
                    "ALTER TABLE agents_call_deletes RENAME COLUMN pendingchange_id TO pending_id",
                )
            ],
        )
    ]
