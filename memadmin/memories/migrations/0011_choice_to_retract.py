from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("memories", "0010_places_of_files"),
    ]

    operations = [
        migrations.AddField(
            model_name="batch",
            name="retract",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="pending",
            name="partner",
            field=models.CharField(blank=True, max_length=80),
        ),
        migrations.AddField(
            model_name="pending",
            name="retract",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="pending",
            name="forgets",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="revision",
            name="partner",
            field=models.CharField(blank=True, max_length=80),
        ),
    ]
