"""Renames in Python alone. The tables keep their names, which ledgers and bookmarks may hold."""

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("insights", "0009_survey_pages")]

    operations = [
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.AlterModelTable("Entry", "insights_entry"),
                migrations.RenameModel("Entry", "RollbackEntry"),
                migrations.AlterModelTable("Item", "insights_item"),
                migrations.RenameModel("Item", "ReviewItem"),
                migrations.AlterModelTable("Stocktake", "insights_stocktake"),
                migrations.RenameModel("Stocktake", "OverviewCount"),
                migrations.AlterField(
                    "OverviewCount", "project", models.OneToOneField("tenants.tenant", models.CASCADE)
                ),
            ]
        )
    ]
