from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("insights", "0004_open_reviews"),
    ]

    operations = [
        migrations.AddField(
            model_name="entry",
            name="doubtful",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="entry",
            name="revisions",
            field=models.JSONField(null=True),
        ),
        migrations.AddField(
            model_name="rollback",
            name="of_a_run",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="rollback",
            name="retract",
            field=models.BooleanField(default=False),
        ),
        migrations.AlterField(
            model_name="entry",
            name="verdict",
            field=models.CharField(
                blank=True,
                choices=[
                    ("remove", "Added by it"),
                    ("revert", "Changed by it"),
                    ("restore", "Deleted by it"),
                    ("overtaken", "Changed since by someone else"),
                    ("locked", "Locked"),
                    ("held", "Under a legal hold"),
                    ("refused", "Its person is not to be remembered"),
                    ("doubtful", "Perhaps another run's"),
                    ("unchanged", "Already as it was"),
                    ("gone", "Deleted for good"),
                ],
                max_length=10,
            ),
        ),
    ]
