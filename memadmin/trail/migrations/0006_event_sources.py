from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("trail", "0005_compact_mentions"),
    ]

    operations = [
        migrations.CreateModel(
            name="EventSource",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("chain", models.CharField(max_length=40)),
                ("seq", models.PositiveBigIntegerField()),
                ("at", models.DateTimeField(db_index=True)),
                ("request_id", models.CharField(max_length=36)),
                ("address", models.CharField(blank=True, max_length=64)),
            ],
        ),
    ]
