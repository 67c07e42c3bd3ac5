"""Renames in Python alone. The tables keep their names, which ledgers and bookmarks may hold."""

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("site", "0004_task_schedule")]

    operations = [
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.AlterModelTable("Census", "site_census"),
                migrations.RenameModel("Census", "TenantCount"),
                migrations.AlterField("TenantCount", "project", models.OneToOneField("tenants.tenant", models.CASCADE)),
            ]
        )
    ]
