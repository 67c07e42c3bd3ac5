from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("memories", "0017_run_refs")]

    operations = [
        migrations.AddField("trashed", "run_id", models.CharField(blank=True, db_default="", max_length=255)),
        migrations.AddIndex("trashed", models.Index(fields=["project", "app_id", "run_id"], name="trash_by_run")),
    ]
