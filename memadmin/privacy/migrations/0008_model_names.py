"""Renames in Python alone. The tables keep their names, which ledgers and bookmarks may hold."""

from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("privacy", "0007_chosen_people")]

    operations = [
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.AlterModelTable("Request", "privacy_request"),
                migrations.RenameModel("Request", "PrivacyRequest"),
            ]
        )
    ]
