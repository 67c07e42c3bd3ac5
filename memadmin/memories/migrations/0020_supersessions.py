"""Adds the decisions that one memory replaces another."""

import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("memories", "0019_fill_trash_runs"),
        ("tenants", "0011_drop_allauth"),
    ]

    operations = [
        migrations.CreateModel(
            name="Supersession",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("app_id", models.CharField(blank=True, max_length=255)),
                ("person", models.CharField(blank=True, db_index=True, max_length=32)),
                ("actor", models.CharField(max_length=40)),
                ("actor_label", models.CharField(max_length=255)),
                ("at", models.DateTimeField(default=django.utils.timezone.now)),
                ("handle", models.CharField(max_length=80, unique=True)),
                ("replacement", models.CharField(db_index=True, max_length=80)),
                ("replacement_person", models.CharField(blank=True, max_length=32)),
                ("unasked", models.BooleanField()),
                ("own_words", models.CharField(max_length=32)),
                ("replacement_words", models.CharField(blank=True, max_length=32)),
                ("suspended", models.BooleanField(default=False)),
                (
                    "project",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="+", to="tenants.tenant"
                    ),
                ),
            ],
            options={
                "abstract": False,
            },
        ),
    ]
