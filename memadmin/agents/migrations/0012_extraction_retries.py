from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("agents", "0011_skipped_suspended"),
    ]

    operations = [
        migrations.AddField(
            model_name="extraction",
            name="instructed",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="extraction",
            name="retryable",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="extraction",
            name="waits",
            field=models.PositiveSmallIntegerField(default=0),
        ),
    ]
