"""Adds an app's instructions, a project's categories, and the prompt block's heading and dates."""

import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("agents", "0015_reset_guard"),
        ("tenants", "0011_drop_allauth"),
    ]

    operations = [
        migrations.AddField(
            model_name="agent",
            name="context_dates",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="agent",
            name="context_heading",
            field=models.CharField(blank=True, max_length=255),
        ),
        migrations.AddField(
            model_name="extraction",
            name="only_adds",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="extractor",
            name="categories",
            field=models.JSONField(default=list),
        ),
        migrations.AddField(
            model_name="sourcemessage",
            name="is_named",
            field=models.BooleanField(default=False),
        ),
        migrations.CreateModel(
            name="AppInstructions",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("text", models.TextField()),
                (
                    "app",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="tenants.tenant"
                    ),
                ),
            ],
        ),
    ]
