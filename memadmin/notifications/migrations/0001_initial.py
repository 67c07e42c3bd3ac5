import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("agents", "0017_confined_keys_and_traffic"),
        ("tenants", "0012_service_tokens"),
    ]

    operations = [
        migrations.CreateModel(
            name="Endpoint",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=100)),
                ("encrypted_url", models.TextField()),
                ("host", models.CharField(max_length=300)),
                (
                    "format",
                    models.CharField(
                        choices=[("json", "Signed JSON"), ("slack", "Slack message")], default="json", max_length=5
                    ),
                ),
                ("event_types", models.JSONField(default=list)),
                ("unmasked", models.BooleanField(default=False)),
                ("encrypted_secret", models.TextField()),
                ("encrypted_old_secret", models.TextField(blank=True)),
                ("rotated_at", models.DateTimeField(null=True)),
                ("is_active", models.BooleanField(default=True)),
                ("failing_since", models.DateTimeField(null=True)),
                ("paused_at", models.DateTimeField(null=True)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("updated_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("deleted_at", models.DateTimeField(null=True)),
                (
                    "agent",
                    models.ForeignKey(
                        null=True, on_delete=django.db.models.deletion.PROTECT, related_name="+", to="agents.agent"
                    ),
                ),
                (
                    "org",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="+", to="tenants.tenant"
                    ),
                ),
                (
                    "tenant",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="+", to="tenants.tenant"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Alert",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("failing_calls", "Calls are failing"),
                            ("empty_recalls", "Recalls come back empty"),
                            ("silence", "A busy agent has gone silent"),
                            ("junk", "A burst of junk"),
                            ("deletes", "A burst of deletes"),
                            ("quota", "A quota is nearly spent"),
                            ("key_expiring", "A key is about to expire"),
                            ("token_expiring", "A service token is about to expire"),
                            ("backend", "The backend is failing"),
                            ("extractor", "The extractor is failing"),
                            ("request_due", "A privacy request needs an answer"),
                            ("chain_broken", "The audit log is broken"),
                            ("webhook_paused", "A webhook was paused"),
                        ],
                        max_length=20,
                    ),
                ),
                ("subject", models.CharField(max_length=60)),
                ("summary", models.TextField()),
                ("since", models.DateTimeField()),
                ("raised_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("calm_since", models.DateTimeField(null=True)),
                ("cleared_at", models.DateTimeField(db_index=True, null=True)),
                ("mail_at", models.DateTimeField(db_index=True, null=True)),
                (
                    "agent",
                    models.ForeignKey(
                        null=True, on_delete=django.db.models.deletion.CASCADE, related_name="+", to="agents.agent"
                    ),
                ),
                (
                    "tenant",
                    models.ForeignKey(
                        null=True, on_delete=django.db.models.deletion.CASCADE, related_name="+", to="tenants.tenant"
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(
                        condition=models.Q(("cleared_at", None)), fields=("kind", "subject"), name="one_open_alert"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Delivery",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("message_id", models.CharField(max_length=36, unique=True)),
                ("event_type", models.CharField(max_length=20)),
                ("ref", models.CharField(blank=True, max_length=120)),
                ("at", models.DateTimeField(db_index=True)),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("pending", "Pending"),
                            ("delivered", "Delivered"),
                            ("failed", "Failed"),
                            ("skipped", "Skipped"),
                        ],
                        default="pending",
                        max_length=10,
                    ),
                ),
                ("due_at", models.DateTimeField(null=True)),
                ("attempts", models.PositiveSmallIntegerField(default=0)),
                ("attempted_at", models.DateTimeField(null=True)),
                ("status", models.PositiveSmallIntegerField(null=True)),
                ("fault", models.TextField(blank=True)),
                (
                    "tenant",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="tenants.tenant",
                    ),
                ),
                (
                    "endpoint",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="deliveries",
                        to="notifications.endpoint",
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(
                        condition=models.Q(("due_at__isnull", False)),
                        fields=["endpoint", "due_at"],
                        name="due_deliveries",
                    )
                ],
            },
        ),
    ]
