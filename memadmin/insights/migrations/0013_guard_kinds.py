"""Adds the kinds of review item for withheld writes, injections and junk."""

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("insights", "0012_counted_events"),
    ]

    operations = [
        migrations.AlterField(
            model_name="reviewitem",
            name="kind",
            field=models.CharField(
                choices=[
                    ("relearned", "Relearned"),
                    ("withheld", "Withheld"),
                    ("injection", "Injection"),
                    ("sensitive", "Sensitive"),
                    ("conflict", "Conflict"),
                    ("feedback", "Feedback"),
                    ("duplicate", "Duplicate"),
                    ("junk", "Junk"),
                ],
                max_length=10,
            ),
        ),
    ]
