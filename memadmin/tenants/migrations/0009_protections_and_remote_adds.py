import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("tenants", "0008_traces"),
    ]

    operations = [
        migrations.AddField(
            model_name="tenant",
            name="imposed",
            field=models.JSONField(blank=True, default=dict),
        ),
        migrations.CreateModel(
            name="RemoteAdd",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("app_id", models.CharField(blank=True, max_length=255)),
                ("event", models.TextField(blank=True, db_index=True)),
                ("until", models.DateTimeField(db_index=True)),
                (
                    "project",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="tenants.tenant"
                    ),
                ),
            ],
        ),
    ]
