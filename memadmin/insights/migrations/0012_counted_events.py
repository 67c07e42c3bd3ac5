from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("insights", "0011_bookmarks_to_outbox"),
    ]

    operations = [
        migrations.AddField(
            model_name="overviewcount",
            name="events",
            field=models.PositiveBigIntegerField(null=True),
        ),
    ]
