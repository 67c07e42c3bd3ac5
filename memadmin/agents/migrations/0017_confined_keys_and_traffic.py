import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("agents", "0016_instructions_and_context"),
    ]

    operations = [
        migrations.AddField(
            model_name="agent",
            name="allow_webhooks",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="call",
            name="actor",
            field=models.CharField(blank=True, max_length=40),
        ),
        migrations.AddField(
            model_name="key",
            name="person",
            field=models.CharField(blank=True, db_index=True, max_length=32),
        ),
        migrations.AddField(
            model_name="key",
            name="user_id",
            field=models.CharField(blank=True, max_length=255),
        ),
        migrations.CreateModel(
            name="Traffic",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("start", models.DateTimeField(db_index=True)),
                ("calls", models.PositiveIntegerField(default=0)),
                ("errors", models.PositiveIntegerField(default=0)),
                ("outages", models.PositiveIntegerField(default=0)),
                ("recalls", models.PositiveIntegerField(default=0)),
                ("empty_recalls", models.PositiveIntegerField(default=0)),
                ("junk", models.PositiveIntegerField(default=0)),
                ("deletes", models.PositiveIntegerField(default=0)),
                (
                    "agent",
                    models.ForeignKey(
                        db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name="+", to="agents.agent"
                    ),
                ),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("agent", "start"), name="one_traffic_per_span")],
            },
        ),
    ]
