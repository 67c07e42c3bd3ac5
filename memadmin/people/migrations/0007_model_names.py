"""Renames in Python alone. The tables keep their names, which ledgers and bookmarks may hold."""

from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("privacy", "0007_chosen_people"), ("people", "0006_link_spellings")]

    operations = [
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.AlterModelTable("Marker", "people_marker"),
                migrations.RenameModel("Marker", "Suppression"),
            ]
        )
    ]
