from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("site", "0005_model_names"),
    ]

    operations = [
        migrations.AddField(
            model_name="tenantcount",
            name="events",
            field=models.PositiveBigIntegerField(null=True),
        ),
    ]
